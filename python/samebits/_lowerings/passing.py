"""The operators that have no lowering: those that torch may run, and some that it must not."""

from samebits._lowerings.table import Rule, enter

_VIEWS = """
    alias as_strided detach diagonal expand lift_fresh permute select slice split split_with_sizes
    squeeze t transpose unbind unfold unsqueeze view view_as_complex view_as_real _conj _neg_view
    _reshape_alias _fw_primal _make_dual
"""
enter(" ".join(f"{name}_copy" for name in _VIEWS.split()), Rule(moves=True))

enter(
    _VIEWS
    # Memory.
    + """
    empty empty_like empty_permuted empty_strided new_empty new_empty_strided resize resize_as set
    lift _unsafe_view unsafe_split unsafe_split_with_sizes _lazy_clone record_stream
    new_zeros zeros zeros_like
    """
    # Questions that no value enters.
    """
    dense_dim is_pinned is_same_size is_set_to sparse_dim sym_constrain_range
    sym_constrain_range_for_size _assert_scalar _assert_tensor_metadata _has_same_storage_numel
    _use_cudnn_rnn_flatten_weight
    """,
    Rule(moves=True, inert=True),
)

enter(
    # Zeros and ones.
    """
    eye new_ones ones ones_like zero _efficientzerotensor
    _new_zeros_with_same_feature_meta
    """
    # Copies.
    """
    channel_shuffle diag_embed embedding flip im2col index index_select masked_scatter
    masked_select narrow_copy pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d
    reflection_pad3d repeat replication_pad1d replication_pad2d replication_pad3d roll rot90 take
    tril triu _pack_padded_sequence _reshape_copy _unsafe_index diagonal_backward
    masked_scatter_backward select_backward slice_backward _pin_memory _cudnn_rnn_flatten_weight
    """,
    Rule(moves=True),
)

enter(
    """
    bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor
    gcd lcm repeat_interleave tril_indices triu_indices __ilshift__ __irshift__ __lshift__
    __rshift__ _assert_async _is_all_true _is_any_true
    """,
    Rule(integers=True),
)

# Not covered. torch defines these as if by other operators, so no dispatch mode would see them. But
# they do arithmetic of their own.
enter(
    """
    choose_qparams_optimized fbgemm_linear_fp16_weight fbgemm_linear_fp16_weight_fp32_activation
    fbgemm_linear_int8_weight fbgemm_linear_int8_weight_fp32_activation _choose_qparams_per_tensor
    """,
    Rule(early=True),
)
