#include "compiler/cuda/source.h"

#include "compiler/cuda/loops.h"
#include "compiler/cuda/print.h"
#include "compiler/ir/error.h"

namespace indexjit::embedded {
std::string_view cuda_launch(), cuda_types(), cuda_elements(), cuda_access(), cuda_warp(),
    cuda_point(), cuda_runs(), cuda_atomic(), cuda_bins(), cuda_check(), cuda_claim(),
    cuda_compact(), cuda_count(), cuda_direct(), cuda_keys(), cuda_narrow(), cuda_ordered(),
    cuda_scan(), cuda_sort(), cuda_wide();
}  // namespace indexjit::embedded

namespace indexjit::cuda {
namespace {

using namespace embedded;

std::vector<std::string_view> skeleton(Part part) {
  switch (part) {
    case Part::Direct: return {cuda_point(), cuda_direct()};
    case Part::Atomic: return {cuda_point(), cuda_atomic()};
    case Part::Claim: return {cuda_point(), cuda_claim()};
    case Part::Bins: return {cuda_point(), cuda_bins()};
    case Part::Narrow: return {cuda_point(), cuda_keys(), cuda_runs(), cuda_narrow()};
    case Part::Wide: return {cuda_point(), cuda_keys(), cuda_runs(), cuda_wide()};
    case Part::Ordered: return {cuda_point(), cuda_keys(), cuda_ordered()};
    case Part::Check: return {cuda_check()};
    case Part::Count: return {cuda_count(), cuda_scan()};
    case Part::Compact: return {cuda_point(), cuda_compact()};
    case Part::Sort: return {cuda_scan(), cuda_sort()};
  }
  internal_error("no such skeleton");
}

}  // namespace

std::string kernel_source(const Program& program, Variant variant, int warp) {
  const bool vectors = variant.alignment == Alignment::Vectors;
  std::string launch(cuda_launch());
  constexpr std::string_view kGuard = "#pragma once\n";
  launch.erase(launch.find(kGuard), kGuard.size());
  std::string source = text(
      launch, "using namespace indexjit::cuda;\n\nconstexpr int kWarp = ", warp,
      ";\nconstexpr int kLanes = ", vectors ? Loops(program).lanes : 1,
      ";\nconstexpr bool kAligned = ", variant.alignment == Alignment::Bytes ? "false" : "true",
      ";\n\n", cuda_types(), "\n", cuda_elements(), "\n", cuda_access(), "\n", cuda_warp(), "\n",
      variant.part == Part::Sort ? "struct Params {\n  Launch launch;\n};\n"
                                 : print_program(program, vectors));
  for (const std::string_view piece : skeleton(variant.part)) source += text("\n", piece);
  return source;
}

std::string_view part_name(Part part) {
  constexpr std::array<std::string_view, kParts> kNames{"direct", "atomic",  "claim",   "bins",
                                                        "narrow", "wide",    "ordered", "check",
                                                        "count",  "compact", "sort"};
  return kNames[static_cast<int>(part)];
}

}  // namespace indexjit::cuda
