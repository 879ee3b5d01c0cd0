# Inference spends its time in ggml-cpu. Optimizing the rest less shortens the build.
cmake_language(DEFER CALL target_compile_options ggml-cpu PRIVATE -O3)
# Multimodal input is not used.
cmake_language(DEFER CALL target_compile_options mtmd PRIVATE -O0)
