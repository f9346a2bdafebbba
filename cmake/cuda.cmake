# The CUDA back end needs no toolkit to build: its skeletons are embedded as text.

target_sources(indexjit_core PRIVATE templates/cuda/host/choose.cpp templates/cuda/host/launcher.cpp)

foreach(file launch.h types.cuh elements.cuh access.cuh warp.cuh point.cuh runs.cuh
             atomic.cu bins.cu check.cu claim.cu compact.cu count.cu direct.cu keys.cu narrow.cu
             order.cu ordered.cu scan.cu sort.cu totals.cu wide.cu)
  cmake_path(GET file STEM name)
  indexjit_embed(cuda_${name} templates/cuda/${file})
endforeach()
