find_package(benchmark REQUIRED)

add_executable(indexjit_bench_calls calls.cpp)
target_link_libraries(indexjit_bench_calls PRIVATE indexjit benchmark::benchmark_main)

add_executable(indexjit_bench_scaling scaling.cpp)
target_link_libraries(indexjit_bench_scaling PRIVATE indexjit)
