# The CUDA back end needs no toolkit to build: its skeletons are embedded as text.

file(GLOB launcher_sources CONFIGURE_DEPENDS templates/cuda/host/*.cpp)
target_sources(indexjit_core PRIVATE ${launcher_sources})

file(GLOB skeletons CONFIGURE_DEPENDS templates/cuda/*.h templates/cuda/*.cuh templates/cuda/*.cu)
foreach(file IN LISTS skeletons)
  cmake_path(GET file STEM name)
  indexjit_embed(cuda_${name} ${file})
endforeach()
