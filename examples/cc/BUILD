load("//tools/rules:cc.bzl", "samebits_binary")
load("//tools/rules:python.bzl", "samebits_py_binary")

samebits_binary(
    name = "char_server",
    srcs = ["char_server.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//cc:samebits"],
)

samebits_binary(
    name = "image_decode",
    srcs = ["image_decode.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//cc:samebits"],
)

exports_files(["image_decode.cc"])

samebits_binary(
    name = "g2p_decode",
    srcs = ["g2p_decode.cc"],
    deps = ["//cc:samebits"],
)

# Downloads the weights, so it is no part of //...
samebits_py_binary(
    name = "g2p",
    srcs = ["g2p.py"],
    args = [
        "--checkpoint=$(rootpath @g2p_en//:checkpoint20.npz)",
        "--source=$(rootpath @g2p_en//:g2p.py)",
        "--program=$(rootpath :g2p_decode)",
    ],
    data = [
        ":g2p_decode",
        "@g2p_en//:checkpoint20.npz",
        "@g2p_en//:g2p.py",
    ],
    tags = ["manual"],
    deps = ["//python/samebits"],
)
