"""A file cannot export a built-in under the built-in's own name, so this one renames them."""

# buildifier: disable=native-cc-common
# buildifier: disable=native-cc-info
built_in = struct(cc_common = cc_common, CcInfo = CcInfo)
