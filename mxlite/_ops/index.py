"""The operators of each file, as `name=alias=alias`. `python -m tests.ops.index` writes this."""

NAMES = {
    "layers.attention": """
        _contrib_interleaved_matmul_selfatt_qk _contrib_interleaved_matmul_encdec_qk
        _contrib_interleaved_matmul_selfatt_valatt _contrib_interleaved_matmul_encdec_valatt
    """,
    "layers.convolution": "Convolution Deconvolution _backward_Convolution_weight",
    "layers.ctc": "CTCLoss=ctc_loss=_contrib_CTCLoss=_contrib_ctc_loss",
    "layers.fully_connected": "FullyConnected",
    "layers.hawkes": "_contrib_hawkesll",
    "layers.integer": "_quantize _dequantize _int8_Convolution _int8_FullyConnected",
    "layers.loss": """
        SoftmaxOutput=Softmax _backward_SoftmaxOutput SoftmaxActivation LinearRegressionOutput MAERegressionOutput
        LogisticRegressionOutput SVMOutput MakeLoss make_loss IdentityAttachKLSparseReg _attach_penalty
        softmax_cross_entropy
    """,
    "layers.normalization": "BatchNorm LayerNorm InstanceNorm GroupNorm L2Normalization LRN _backward_LRN",
    "layers.normalization_training": "_BatchNormTraining _backward_BatchNorm _backward_LayerNorm _backward_GroupNorm",
    "layers.pooling": "Pooling _backward_sum_pooling _backward_max_pooling _backward_backward_max_pooling",
    "layers.quantized": """
        _contrib_quantize _contrib_quantize_v2 _quantize_result _contrib_requantize _contrib_dequantize
        _contrib_quantize_asym _contrib_quantized_act _contrib_quantized_flatten _contrib_quantized_pooling
        _contrib_quantized_embedding _contrib_quantized_conv _contrib_quantized_fully_connected
        _contrib_quantized_batch_norm _contrib_quantized_elemwise_add _contrib_quantized_elemwise_mul
        _contrib_quantized_concat _contrib_quantized_rnn
    """,
    "layers.recurrent": "RNN _rnn_param_concat",
    "layers.recurrent_scan": "_rnn_scan _backward_rnn_scan",
    "layers.softmax": "_backward_softmax softmax log_softmax softmin",
    "layers.variants": "Convolution_v1 BatchNorm_v1 _contrib_SyncBatchNorm _contrib_BatchNormWithReLU Pooling_v1",
    "linalg.entries": """
        _linalg_extractdiag=linalg_extractdiag _linalg_makediag=linalg_makediag _linalg_extracttrian=linalg_extracttrian
        _linalg_maketrian=linalg_maketrian
    """,
    "linalg.fourier": "_contrib_fft _contrib_ifft",
    "linalg.matrices": """
        _linalg_gemm=linalg_gemm _linalg_syrk=linalg_syrk _linalg_trmm=linalg_trmm _linalg_trsm=linalg_trsm
        _linalg_potrf=linalg_potrf _linalg_potri=linalg_potri _linalg_inverse=linalg_inverse _linalg_det=linalg_det
        _linalg_sumlogdiag=linalg_sumlogdiag _linalg_slogdet=linalg_slogdet _linalg_gelqf=linalg_gelqf
        _linalg_syevd=linalg_syevd
    """,
    "linalg.products": "dot batch_dot _matmul _linalg_gemm2=linalg_gemm2 khatri_rao",
    "movement.convert": "_copyto Cast=cast amp_cast amp_multicast cast_storage",
    "movement.creation": "zeros_like _full _zeros=_zeros_without_dtype _ones ones_like _arange _linspace _eye diag",
    "movement.gather": """
        take _backward_take _backward_SparseEmbedding Embedding _contrib_SparseEmbedding pick=choose_element_0index
        _backward_pick batch_take gather_nd _backward_gather_nd _contrib_boolean_mask _onehot_encode one_hot
    """,
    "movement.identity": "_copy=identity BlockGrad=stop_gradient _contrib_gradientmultiplier Dropout _SeededDropout",
    "movement.join": "Concat=concat stack",
    "movement.numbering": """
        shape_array size_array _contrib_arange_like _contrib_index_array _ravel_multi_index=ravel_multi_index
        _unravel_index=unravel_index
    """,
    "movement.patches": "im2col col2im",
    "movement.rearrange": """
        transpose SwapAxis=swapaxes reverse=flip slice=crop slice_axis slice_like Crop SliceChannel=split _split_v2
        _identity_with_attr_like_rhs broadcast_to broadcast_axis=broadcast_axes broadcast_like
    """,
    "movement.reshape": "Reshape=reshape Flatten=flatten expand_dims squeeze reshape_like",
    "movement.resize": "tile repeat Pad=pad UpSampling depth_to_space space_to_depth",
    "movement.scatter": """
        scatter_nd _scatter_set_nd _contrib_index_copy fill_element_0index _slice_assign=_crop_assign
        _slice_assign_scalar=_crop_assign_scalar _contrib_count_sketch
    """,
    "movement.sequence": "SequenceMask SequenceLast _backward_SequenceLast SequenceReverse",
    "pointwise.activation": "Activation LeakyReLU hard_sigmoid",
    "pointwise.elementwise": """
        abs sign negative square logical_not round rint floor ceil trunc fix reciprocal sqrt rsqrt cbrt rcbrt exp expm1
        log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh degrees radians erf
        erfinv gamma gammaln _digamma relu sigmoid softsign elemwise_add=_add=_plus=_Plus broadcast_add=broadcast_plus
        _plus_scalar=_PlusScalar elemwise_sub=_sub=_minus=_Minus broadcast_sub=broadcast_minus
        _minus_scalar=_MinusScalar _rminus_scalar=_RMinusScalar elemwise_mul=_mul=_Mul broadcast_mul
        _mul_scalar=_MulScalar elemwise_div=_div=_Div broadcast_div _div_scalar=_DivScalar _rdiv_scalar=_RDivScalar
        _mod=_Mod broadcast_mod _mod_scalar=_ModScalar _rmod_scalar=_RModScalar _power=_Power broadcast_power
        _power_scalar=_PowerScalar _rpower_scalar=_RPowerScalar _maximum=_Maximum broadcast_maximum
        _maximum_scalar=_MaximumScalar _rmaximum_scalar=_RMaximumScalar _minimum=_Minimum broadcast_minimum
        _minimum_scalar=_MinimumScalar _rminimum_scalar=_RMinimumScalar _hypot=_Hypot broadcast_hypot
        _hypot_scalar=_HypotScalar _equal=_Equal broadcast_equal _equal_scalar=_EqualScalar _not_equal=_Not_Equal
        broadcast_not_equal _not_equal_scalar=_NotEqualScalar _greater=_Greater broadcast_greater
        _greater_scalar=_GreaterScalar _greater_equal=_Greater_Equal broadcast_greater_equal
        _greater_equal_scalar=_GreaterEqualScalar _lesser=_Lesser broadcast_lesser _lesser_scalar=_LesserScalar
        _lesser_equal=_Lesser_Equal broadcast_lesser_equal _lesser_equal_scalar=_LesserEqualScalar
        _logical_and=_Logical_And broadcast_logical_and _logical_and_scalar=_LogicalAndScalar _logical_or=_Logical_Or
        broadcast_logical_or _logical_or_scalar=_LogicalOrScalar _logical_xor=_Logical_Xor broadcast_logical_xor
        _logical_xor_scalar=_LogicalXorScalar _contrib_round_ste _contrib_sign_ste _grad_add add_n=ElementWiseSum clip
        smooth_l1 _contrib_quadratic _contrib_div_sqrt_dim where
    """,
    "pointwise.slopes": """
        _backward_relu _backward_sigmoid _backward_tanh _backward_clip _backward_greater _backward_greater_equal
        _backward_divisor
    """,
    "random.density": """
        _random_pdf_uniform=random_pdf_uniform _random_pdf_normal=random_pdf_normal _random_pdf_gamma=random_pdf_gamma
        _random_pdf_exponential=random_pdf_exponential _random_pdf_poisson=random_pdf_poisson
        _random_pdf_negative_binomial=random_pdf_negative_binomial
        _random_pdf_generalized_negative_binomial=random_pdf_generalized_negative_binomial
        _random_pdf_dirichlet=random_pdf_dirichlet
    """,
    "random.sampling": """
        _random_uniform=random_uniform=uniform _random_uniform_like _sample_uniform=sample_uniform
        _random_normal=random_normal=normal _random_normal_like _sample_normal=sample_normal _random_gamma=random_gamma
        _random_gamma_like _sample_gamma=sample_gamma _random_exponential=random_exponential _random_exponential_like
        _sample_exponential=sample_exponential _random_poisson=random_poisson _random_poisson_like
        _sample_poisson=sample_poisson _random_negative_binomial=random_negative_binomial _random_negative_binomial_like
        _sample_negative_binomial=sample_negative_binomial
        _random_generalized_negative_binomial=random_generalized_negative_binomial
        _random_generalized_negative_binomial_like
        _sample_generalized_negative_binomial=sample_generalized_negative_binomial _random_randint=random_randint
        _sample_multinomial=sample_multinomial _sample_unique_zipfian _shuffle=shuffle
    """,
    "reductions.reduction": """
        sum=sum_axis mean prod nansum nanprod max=max_axis min=min_axis norm argmax argmin argmax_channel
    """,
    "reductions.sorting": "sort argsort topk _backward_topk",
    "reductions.summary": "cumsum moments _histogram _contrib_allclose all_finite multi_all_finite multi_sum_sq",
    "sparse.storage": "_sparse_retain _square_sum _backward_square_sum _contrib_getnnz",
    "updates": """
        sgd_update sgd_mom_update nag_mom_update signsgd_update signum_update adam_update _nadam_update _adamax_update
        _adadelta_update _adamw_update rmsprop_update rmspropalex_update _sparse_adagrad_update
        _contrib_group_adagrad_update ftrl_update ftml_update lamb_update_phase1 lamb_update_phase2 mp_sgd_update
        mp_sgd_mom_update mp_nag_mom_update _mp_adamw_update mp_lamb_update_phase1 mp_lamb_update_phase2
    """,
    "vision.boxes": """
        _contrib_box_nms=_contrib_box_non_maximum_suppression _contrib_box_iou _contrib_bipartite_matching
        _contrib_box_encode _contrib_box_decode
    """,
    "vision.correlation": "Correlation",
    "vision.deformable": "_contrib_DeformableConvolution _contrib_ModulatedDeformableConvolution",
    "vision.detection": """
        _contrib_MultiBoxPrior _contrib_MultiBoxDetection _contrib_MultiBoxTarget _contrib_Proposal
        _contrib_MultiProposal
    """,
    "vision.image": """
        _image_to_tensor _image_normalize _image_crop _image_resize _image_flip_top_bottom _image_random_flip_top_bottom
        _image_flip_left_right _image_random_flip_left_right
    """,
    "vision.image_color": """
        _image_random_brightness _image_random_contrast _image_random_saturation _image_random_hue
        _image_random_color_jitter _image_adjust_lighting _image_random_lighting
    """,
    "vision.regions": """
        ROIPooling _contrib_ROIAlign _contrib_RROIAlign _contrib_PSROIPooling _contrib_DeformablePSROIPooling
    """,
    "vision.resizing": "_contrib_BilinearResize2D _contrib_AdaptiveAvgPooling2D _backward_resampling",
    "vision.warping": "GridGenerator BilinearSampler SpatialTransformer",
}
