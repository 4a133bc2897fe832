"""The optimizers' updates."""

from tests.backends.kernels.case import SPECIAL_VALUES, Case, f32, typed

ANY, POSITIVE, SMALL = f32(71), f32(71, low=0.5), f32(71, low=-0.5, high=0.5)
HALF, NUMBER = typed("float16", 71), f32(1, low=0.5)
FILTERS = f32(3, 5, 2, 2)
SHARED = {"wd": 0.2, "rescale_grad": 0.7, "clip_gradient": 0.9}
STEP = {"lr": 0.3, **SHARED}
ADAMW = {"lr": 0.3, "wd": 0.2, "eta": 0.5, "clip_gradient": 0.9}

CASES = [
    Case("sgd_update", [ANY, f32(71, planted=SPECIAL_VALUES)], accepts="loops", **STEP),
    Case("sgd_update", [HALF, HALF], lr=0.3),
    Case("sgd_mom_update", [FILTERS] * 3, accepts="loops", momentum=0.8, **STEP),
    Case("sgd_mom_update", [typed("float64", 71)] * 3, accepts="loops", lr=0.3, momentum=0.8),
    Case("nag_mom_update", [ANY] * 3, accepts="loops", momentum=0.8, **STEP),
    Case("adam_update", [ANY, ANY, ANY, POSITIVE], accepts="loops", beta1=0.6, beta2=0.8, epsilon=0.1, **STEP),
    Case("_adamax_update", [ANY, f32(71, planted=SPECIAL_VALUES), ANY, POSITIVE], accepts="loops", beta2=0.8, **STEP),
    Case("_nadam_update", [ANY, ANY, ANY, POSITIVE], accepts="loops", grad_share=0.4, mean_share=0.7, **STEP),
    Case("_adadelta_update", [ANY, ANY, POSITIVE, POSITIVE], accepts="loops", rho=0.7, epsilon=0.1, **SHARED),
    Case("rmsprop_update", [ANY, ANY, POSITIVE], accepts="loops", epsilon=0.1, clip_weights=1.5, **STEP),
    Case("rmspropalex_update", [ANY, ANY, POSITIVE, SMALL, ANY], accepts="loops", epsilon=0.1, clip_weights=2, **STEP),
    Case("_contrib_group_adagrad_update", [f32(5, 7), f32(5, 7), f32(5, 1, low=0.5)], lr=0.1, clip_gradient=0.5),
    Case("_sparse_adagrad_update", [ANY, ANY, POSITIVE], accepts="loops", epsilon=0.1, **STEP),
    Case("ftrl_update", [ANY, f32(71, planted=SPECIAL_VALUES), ANY, POSITIVE], accepts="loops", lamda1=0.5, **STEP),
    Case("ftml_update", [ANY, ANY, POSITIVE, POSITIVE, ANY], lr=0.3, t=2, wd=0.2, clip_grad=0.9),
    Case("signsgd_update", [ANY, ANY], **STEP),
    Case("signum_update", [ANY] * 3, momentum=0.8, wd_lh=0.1, **STEP),
    Case("_adamw_update", [ANY, ANY, ANY, POSITIVE, NUMBER], **ADAMW),
    Case("lamb_update_phase1", [ANY, ANY, ANY, POSITIVE], t=2, **SHARED),
    Case("lamb_update_phase2", [ANY, ANY, NUMBER, NUMBER], lr=0.3, lower_bound=0.8, upper_bound=1.2),
    Case("mp_sgd_update", [HALF, HALF, ANY], **STEP),
    Case("mp_sgd_mom_update", [HALF, HALF, ANY, ANY], momentum=0.8, **STEP),
    Case("mp_nag_mom_update", [ANY] * 4, momentum=0.8, **STEP),
    Case("_mp_adamw_update", [HALF, HALF, ANY, POSITIVE, ANY, NUMBER], **ADAMW),
    Case("mp_lamb_update_phase1", [HALF, HALF, ANY, POSITIVE, ANY], t=2, **SHARED),
    Case("mp_lamb_update_phase2", [HALF, ANY, NUMBER, NUMBER, ANY], lr=0.3),
]
