#include "samebits/ops/internal/private_entries.h"

#include "samebits/kernels/scan.h"
#include "samebits/ops/internal/attention.h"
#include "samebits/ops/internal/broadcast_map.h"
#include "samebits/ops/internal/conversion.h"
#include "samebits/ops/internal/entry.h"
#include "samebits/ops/internal/row_call.h"
#include "samebits/ops/normalization.h"

namespace samebits {
namespace {

Tensor convert_entry(Context& context, View input, std::string_view name) {
  Call call(context, "convert");
  const DType dtype = parse_dtype(name);
  const auto is_floating = [](DType d) { return d == DType::kFloat32 || d == DType::kFloat64; };
  const auto is_known = [&](DType d) {
    return is_floating(d) || d == DType::kBool || d == DType::kInt64;
  };
  SAMEBITS_CHECK_AS(
      kType,
      is_known(input.dtype) && is_known(dtype) && (is_floating(input.dtype) || is_floating(dtype)),
      "convert: cannot convert ", input.dtype, " to ", dtype);
  return convert(call, call.operand("input", input), dtype);
}

Tensor scan_entry(Context& context, View input, int64_t dim, bool product) {
  Call call(context, product ? "cumprod" : "cumsum");
  const RowShape rows = along(call, input.shape, dim);
  const TensorView x = call.contiguous(call.floating("input", input));
  Tensor result = call.empty(x.shape);
  if (x.numel() > 0)
    call.run(ScanJob{x.dtype, product, rows.outer, rows.size, rows.inner, x.data, result.data});
  return result;
}

Values layer_norm_entry(Context& context, View input, const Dims& shape, Optional weight,
                        Optional bias, double eps) {
  const auto y = layer_norm_with_moments(context, input, shape, weight, bias, eps);
  return pack(y.result, y.mean, y.scale);
}

Values layer_norm_backward_entry(Context& context, View grad, View input, const Dims& shape,
                                 View mean, View scale, Optional weight, bool for_weight,
                                 bool for_bias) {
  const auto d = layer_norm_backward(context, grad, input, shape, weight, /*eps=*/0, mean, scale,
                                     for_weight, for_bias);
  return pack(d.input, d.weight, d.bias);
}

RandomKey optional_key(Optional key) { return key ? read_key("attention", *key) : RandomKey(); }

Tensor attention_entry(Context& context, View query, View key, View value, Optional bias,
                       bool causal, double scale, double dropout, Optional random) {
  return attention(context,
                   {query, key, value, bias, causal, scale, dropout, optional_key(random)});
}

Values attention_backward_entry(Context& context, View grad, View query, View key, View value,
                                Optional bias, bool causal, double scale, double dropout,
                                Optional random, bool for_bias) {
  const auto d = attention_backward(
      context, grad, {query, key, value, bias, causal, scale, dropout, optional_key(random)},
      for_bias);
  return pack(d.query, d.key, d.value, d.bias);
}

}  // namespace

std::vector<Operator> private_entries() {
  using namespace numerics;
  return {
      broadcasting<Subtract>("_subtract"),
      broadcasting<MultiplyAdd>("_multiply_add"),
      broadcasting<Lerp>("_lerp"),
      broadcasting<ReciprocalSqrt>("_rsqrt"),
      broadcasting<CopySign>("_copysign"),
      broadcasting<Round>("_round"),
      broadcasting<Floor>("_floor"),
      broadcasting<Maximum>("_maximum"),
      broadcasting<Minimum>("_minimum"),
      broadcasting<Less>("_less"),
      broadcasting<LessOrEqual>("_less_or_equal"),
      broadcasting<Equal>("_equal"),

      broadcasting<Log1p>("_log1p"),
      broadcasting<Log2>("_log2"),
      broadcasting<Log10>("_log10"),
      broadcasting<Power>("_pow"),
      broadcasting<Sin>("_sin"),
      broadcasting<Cos>("_cos"),
      broadcasting<Erfinv>("_erfinv"),

      // A derivative's operands are the gradient, the input and any threshold.
      broadcasting<Gelu>("_gelu"),
      broadcasting<GeluTanh>("_gelu_tanh"),
      broadcasting<Silu>("_silu"),
      broadcasting<GeluBackward>("_gelu_backward"),
      broadcasting<GeluTanhBackward>("_gelu_tanh_backward"),
      broadcasting<SiluBackward>("_silu_backward"),
      broadcasting<ThresholdBackward>("_threshold_backward"),

      {"_convert", "input dtype", convert_entry},
      {"_scan", "input dim product", scan_entry},
      {"_layer_norm", "input normalized_shape weight bias eps", layer_norm_entry},
      {"_layer_norm_backward", "grad input normalized_shape mean scale weight for_weight for_bias",
       layer_norm_backward_entry},
      {"_attention", "query key value attn_mask is_causal scale dropout_p random_key",
       attention_entry},
      {"_attention_backward",
       "grad query key value attn_mask is_causal scale dropout_p random_key for_mask",
       attention_backward_entry},
  };
}

}  // namespace samebits
