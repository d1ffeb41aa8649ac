"""The ops that torch has samples of: the last parts of the names in torch 2.13's `op_db`, with their aliases.

Casts, `to`, `item`, `contiguous` and the ops that leave memory unset are left out: a report names them in passing.
"""

_NAMES = """
abs absolute acos acosh adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d
adaptive_max_pool2d adaptive_max_pool3d add addbmm addcdiv addcmul addmm addmv addr adjoint airy_ai alias_copy all
allclose alpha_dropout amax amin aminmax angle any arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax
argmin argsort argwhere as_strided as_strided_copy as_strided_scatter asin asinh atan atan2 atanh atleast_1d atleast_2d
atleast_3d avg_pool1d avg_pool2d avg_pool3d baddbmm bartlett batch_norm bernoulli bessel_j0 bessel_j1 bessel_y0
bessel_y1 bilinear binary_cross_entropy binary_cross_entropy_with_logits bincount bitwise_and bitwise_left_shift
bitwise_not bitwise_or bitwise_right_shift bitwise_xor blackman block_diag bmm broadcast_shapes broadcast_tensors
broadcast_to bucketize cartesian_prod cat cauchy cdist ceil celu channel_shuffle chebyshev_polynomial_t
chebyshev_polynomial_u chebyshev_polynomial_v chebyshev_polynomial_w cholesky cholesky_ex cholesky_inverse
cholesky_solve chunk clamp clamp_max clamp_min clip clone column_stack combinations concat concatenate cond conj
conj_physical constant_pad_nd conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d copysign corrcoef
cos cosh cosine cosine_embedding_loss cosine_similarity count_nonzero cov cross cross_entropy ctc_loss cummax cummin
cumprod cumsum cumulative_trapezoid deg2rad det diag diag_embed diagflat diagonal diagonal_copy diagonal_scatter diff
digamma dist div divide dot dropout dropout2d dropout3d dsplit dstack eig eigh eigvals eigvalsh einsum elu embedding
embedding_bag entr eq equal erf erfc erfcx erfinv exp exp2 expand expand_as expand_copy expit expm1 exponential eye
feature_alpha_dropout fft fft2 fftn fftshift fill fix flatten flip fliplr flipud float_power floor floor_divide fmax
fmin fmod frac fractional_max_pool2d fractional_max_pool3d frexp full full_like gammainc gammaincc gammaln gather
gaussian gaussian_nll_loss gcd ge gelu general_cosine general_hamming geometric geqrf ger glu gradient greater
greater_equal grid_sample grid_sampler_2d grid_sampler_3d group_norm gt hamming hann hardshrink hardsigmoid hardswish
hardtanh hash_tensor heaviside hermite_polynomial_h hermite_polynomial_he hfft hfft2 hfftn hinge_embedding_loss histc
histogram histogramdd householder_product hsplit hstack huber_loss hypot i0 i0e i1 i1e ifft ifft2 ifftn ifftshift igamma
igammac ihfft ihfft2 ihfftn imag index_add index_copy index_fill index_put index_reduce index_select inner instance_norm
interpolate inv inv_ex inverse irfft irfft2 irfftn isclose isfinite isin isinf isnan isneginf isposinf isreal istft
kaiser kl_div kron kthvalue l1_loss laguerre_polynomial_l layer_norm lcm ldexp ldl_factor ldl_factor_ex ldl_solve le
leaky_relu legendre_polynomial_p lerp less less_equal lgamma linear linear_cross_entropy linspace local_response_norm
log log10 log1p log2 log_ndtr log_normal log_softmax logaddexp logaddexp2 logcumsumexp logdet logical_and logical_not
logical_or logical_xor logit logsigmoid logspace logsumexp lstsq lt lu lu_factor lu_factor_ex lu_solve lu_unpack
margin_ranking_loss masked_fill masked_scatter masked_select matmul matrix_exp matrix_norm matrix_power matrix_rank max
max_pool1d max_pool2d max_pool3d max_unpool1d max_unpool2d max_unpool3d maximum mean median meshgrid min minimum mish mm
mode modified_bessel_i0 modified_bessel_i1 modified_bessel_k0 modified_bessel_k1 moveaxis movedim mse_loss msort mul
multi_dot multi_head_attention_forward multi_margin_loss multigammaln multilabel_margin_loss multilabel_soft_margin_loss
multinomial multiply mv mvlgamma nan_to_num nanmean nanmedian nanquantile nansum narrow narrow_copy native_batch_norm
native_dropout_backward native_group_norm native_layer_norm ndtr ndtri ne neg negative new_full new_ones new_zeros
nextafter nll_loss nonzero nonzero_static norm normal normalize not_equal nuttall one_hot ones ones_like orgqr ormqr
outer pad pairwise_distance pca_lowrank pdist permute permute_copy pinv pinverse pixel_shuffle pixel_unshuffle
poisson_nll_loss polar polygamma positive pow prelu prod psi put qr quantile rad2deg rand_like randint randint_like
randn randn_like ravel real reciprocal relu relu6 remainder renorm repeat repeat_interleave reshape reshape_as resize_
resize_as_ resolve_conj resolve_neg rfft rfft2 rfftn rms_norm roll rot90 round row_stack rrelu rsqrt rsub sampled_addmm
scalar_tensor scaled_dot_product_attention scaled_modified_bessel_k0 scaled_modified_bessel_k1 scatter scatter_add
scatter_reduce searchsorted select select_scatter selu sgn shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u
shifted_chebyshev_polynomial_v shifted_chebyshev_polynomial_w sigmoid sign signbit silu sin sinc sinh slice
slice_scatter slogdet smooth_l1_loss soft_margin_loss softmax softmin softplus softshrink softsign solve solve_ex
solve_triangular sort spherical_bessel_j0 split split_with_sizes split_with_sizes_copy sqrt square squeeze squeeze_copy
stack std std_mean stft sub subtract sum sum_to_size svd svd_lowrank svdvals swapaxes swapdims t_copy take
take_along_dim tan tanh tanhshrink tensor_split tensordot tensorinv tensorsolve threshold tile topk trace transpose
transpose_copy trapezoid trapz triangular_solve tril tril_indices triplet_margin_loss triplet_margin_with_distance_loss
triu triu_indices true_divide trunc unbind unbind_copy unflatten unfold unfold_copy uniform unique unique_consecutive
unravel_index unsafe_chunk unsafe_split unsqueeze unsqueeze_copy upsample_bilinear upsample_nearest vander var var_mean
vdot vecdot vector_norm view view_as view_as_complex view_as_real view_copy vsplit vstack where xlog1py xlogy zero_
zeros zeros_like zeta
"""
OP_NAMES = frozenset(_NAMES.split())
