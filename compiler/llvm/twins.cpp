// Takes merged writes, such as those to the corners of a cell, in two stages. Vectors list where a
// block's twins go and what they bring, while a lean loop writes the block before.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// Also how far ahead the destination is prefetched.
constexpr int kBlock = 32;
constexpr int kLanes = 8;

bool has_far_destination(const Nest& nest) {
  return nest.program.fetches.back().type != Fetch::Type::Demand;
}

/// Two blocks, which take turns.
class Ring {
 public:
  Ring(Nest& nest, const Span& span)
      : nest_(nest),
        b_(nest.b),
        span_(span),
        twins_(nest.statement.extents.back().value),
        item_(nest.statement.destination.form.lookups[0].id),
        dtype_(native(nest.statement.nodes[nest.statement.value].dtype)),
        no_nodes_(nest.statement.nodes.size()),
        items_(b_.local(b_.getInt32Ty(), 2 * kBlock * twins_)),
        values_(b_.local(part_type(b_, dtype_), 2 * kBlock * twins_)) {}

  /// `half` is where a block begins in the ring: 0 or `kBlock`.
  void list(Value* start, Value* count, Value* half) {
    llvm::BasicBlock* singly = b_.new_block("singly");
    llvm::AllocaInst* listed = b_.variable(b_.word(0));
    b_.while_loop(
        [&] { return b_.CreateICmpSLE(b_.get(listed), b_.CreateSub(count, b_.word(kLanes))); },
        [&] {
          Value* position = b_.CreateNSWAdd(start, b_.get(listed));
          Prefetcher(nest_.frame, false, 0).streams(span_.outer, position, kLanes);
          // Narrower vectors take long to wrap or clip 64-bit lanes.
          keep(b_.features.avx512 ? span_.outer.bind(0, position, kLanes)
                                  : span_.outer.bind_plain(0, position, singly, kLanes),
               b_.CreateNSWAdd(half, b_.get(listed)));
          b_.increase(listed, b_.word(kLanes));
        });
    b_.CreateBr(singly);
    b_.SetInsertPoint(singly);
    b_.loop(b_.get(listed), count, 1, [&](Value* at) {
      keep(span_.outer.bind(0, b_.CreateNSWAdd(start, at)), b_.CreateNSWAdd(half, at));
    });
  }

  /// With `prefetches`, each twin fetches for the one at its place in the other half.
  void write(Value* start, Value* count, Value* half, bool prefetches, Body body) {
    b_.loop(b_.word(0), count, 1, [&](Value* at) {
      const auto point = [&](Value* in_half, std::int64_t twin) {
        Value* slot = b_.CreateNSWAdd(in_half, at);
        // Frozen, since the last block has none behind it.
        Value* item = b_.CreateFreeze(load(b_, place(items_, u32, twin, slot, 1)).real);
        return span_.outer.only(no_nodes_)
            .given(item_, {cast(b_, {item}, u32, i64)})
            .given(nest_.statement.value, {load(b_, place(values_, dtype_, twin, slot, 1))})
            .bind(0, b_.CreateNSWAdd(start, at))
            .bind(1, b_.word(twin));
      };
      for (std::int64_t twin = 0; twin < twins_; ++twin) {
        if (prefetches) {
          const Scope later = point(b_.CreateXor(half, kBlock), twin);
          b_.prefetch(later.destination_place(nest_.frame.copy).pointer);
        }
        body(point(half, twin));
      }
    });
  }

 private:
  void keep(const Scope& positions, Value* slot) {
    const int lanes = positions.lanes();
    std::int64_t twin = 0;
    positions.for_each_twin([&](const Scope& points) {
      store(b_, place(items_, u32, twin, slot, lanes),
            spread(b_, cast(b_, points.cell(item_).number, i64, u32), lanes));
      store(b_, place(values_, dtype_, twin++, slot, lanes), spread(b_, points.value(), lanes));
    });
  }

  Place place(Value* list, DType dtype, std::int64_t twin, Value* slot, int lanes) {
    Value* own = b_.at(list, b_.word(twin * 2 * kBlock * dtype.size));
    return {b_.at(own, b_.CreateMul(slot, b_.word(dtype.size))), lanes, dtype};
  }

  Nest& nest_;
  Builder& b_;
  const Span& span_;
  std::int64_t twins_;
  int item_;  ///< The lookup that gives a twin's element.
  DType dtype_;
  std::vector<bool> no_nodes_;
  Value *items_, *values_;
};

}  // namespace

bool lists_twins(const Nest& nest) {
  const auto& s = nest.statement;
  const auto suits_vectors = [&](const Instruction& node) {
    const bool plain = node.form.coefficient(0).is(0) || vector_step(node.form, 0, node.dtype) != 0;
    return !row_of(node.op).divides && node.op != Op::Segment && !is_complex(node.dtype) &&
           (node.op != Op::Load || (plain && node.form.lookups.empty()));
  };
  // With AVX2 the vectors only draw with a plain loop, but the lists make prefetches cheap.
  const Features& features = nest.b.features;
  const bool pays = features.avx512 || (features.vector_bytes >= 32 && has_far_destination(nest));
  return nest.program.has_twins() && pays && s.rank() == 2 && s.condition < 0 &&
         s.destination.form.lookups.size() == 1 && std::ranges::all_of(s.nodes, suits_vectors);
}

void for_each_listed_twin(Nest& nest, bool fetch_destination, Body body) {
  Builder& b = nest.b;
  const bool far = fetch_destination && has_far_destination(nest);
  nest.for_each_stretch(Scope(nest.frame), [&](const Span& span) {
    Ring ring(nest, span);
    const auto count_from = [&](Value* start) {
      return b.larger(b.smaller(b.CreateSub(span.last, start), b.word(kBlock)), b.word(0));
    };
    b.loop(span.first, b.CreateAdd(span.last, b.word(kBlock)), kBlock, [&](Value* start) {
      Value* half = b.CreateAnd(b.CreateSub(start, span.first), kBlock);
      ring.list(start, count_from(start), half);
      Value* earlier = b.CreateSub(start, b.word(kBlock));
      const auto write = [&](bool prefetches) {
        ring.write(earlier, count_from(earlier), b.CreateXor(half, kBlock), prefetches, body);
      };
      b.when(b.CreateICmpNE(start, span.first), [&] {
        if (!far) return write(false);
        b.either(nest.has_traffic(Traffic::Cached), [&] { write(false); }, [&] { write(true); });
      });
    });
  });
}

}  // namespace indexjit::cpu
