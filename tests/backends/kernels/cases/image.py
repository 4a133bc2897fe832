"""The operators of `nd.image`."""

from tests.backends.kernels.case import Case, f32, typed

IMAGE = f32(5, 6, 3, low=0, high=255)

CASES = [
    Case("_image_to_tensor", [typed("uint8", 2, 5, 6, 3, low=0, high=256)]),
    Case("_image_normalize", [f32(2, 3, 4, 5)], mean=(0.1, 0.2, 0.3), std=2),
    Case("_image_crop", [IMAGE], x=1, y=2, width=4, height=2),
    Case("_image_resize", [f32(2, 5, 6, 3)], size=(4, 7)),
    Case("_image_adjust_lighting", [IMAGE], alpha=(0.1, 0.2, -0.3)),
    Case("_image_random_lighting", [IMAGE]),
    Case("_image_random_color_jitter", [IMAGE], brightness=0.1, contrast=0.2, saturation=0.3, hue=0.1),
    *(
        Case(f"_image_{kind}_{way}", [IMAGE])
        for kind in ("flip", "random_flip")
        for way in ("left_right", "top_bottom")
    ),
    *(
        Case(f"_image_random_{name}", [IMAGE], min_factor=0.5, max_factor=1.5)
        for name in ("brightness", "contrast", "saturation", "hue")
    ),
]
