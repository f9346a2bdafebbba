// The C API's prepared groupings.
#include "runtime/c_api/boundary.h"

using namespace indexjit;
using namespace indexjit::c_api;

namespace {

Grouping grouping_of(std::int32_t source, const View& given, std::optional<std::int64_t> extent) {
  switch (source) {
    case INDEXJIT_LABELS: return groups(given, extent);
    case INDEXJIT_LABELS_OR_NONE: return groups(given, extent, Mode::Fill);
    case INDEXJIT_OFFSETS: return segments(given, extent);
    case INDEXJIT_LENGTHS: return segments_of_lengths(given, extent);
    case INDEXJIT_UNIQUE:
      if (extent) fail(ErrorKind::Value, "distinct labels decide their own extent: give -1");
      return unique(given);
    default: fail(ErrorKind::Value, "source must be from 0 to 4, but got ", source);
  }
}

}  // namespace

indexjit_status indexjit_grouping_new(int32_t source, const DLTensor* tensor, int64_t extent,
                                      const indexjit_resources* resources,
                                      indexjit_grouping** grouping) {
  return guarded([&] {
    *required(grouping, "grouping") = nullptr;
    auto made = std::make_unique<indexjit_grouping>();
    View given = at(*required(tensor, "tensor"));
    if (resources != nullptr) given = given.with(to_resources(resources, made->host));
    made->size =
        made->grouping
            .emplace(grouping_of(source, given, extent != -1 ? std::optional(extent) : std::nullopt)
                         .prepare())
            .size();
    *grouping = made.release();
  });
}

void indexjit_grouping_free(indexjit_grouping* grouping) { delete grouping; }

int64_t indexjit_grouping_size(const indexjit_grouping* grouping) {
  return grouping != nullptr ? grouping->size : 0;
}
