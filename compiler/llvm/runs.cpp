// The part that logs a key and its totals for each run of equal keys. In a block of positions it
// finds where the runs end, and reduces each as a segment is. No branch depends on the length of a
// short run.
#include "compiler/passes/runs.h"

#include "compiler/llvm/parts.h"
#include "compiler/llvm/totals.h"

namespace indexjit::cpu {
namespace {

/// The positions whose ends of runs make one word of bits.
constexpr int kWord = 64;
static_assert(kRunBlock % kWord == 0);

class RunLog {
 public:
  explicit RunLog(Nest& nest)
      : nest_(nest),
        b_(nest.b),
        frame_(nest.frame),
        totals_(nest),
        dtype_(accumulator(nest.statement.destination.dtype)),
        axis_(nest.program.position_axis()),
        width_(nest.program.has_row ? static_cast<int>(nest.statement.extents.back().value) : 1),
        indices_(plain_indices(nest.program)),
        uniform_(uniform_nodes()),
        last_key_(b_.variable(b_.word(kNoKey))),
        logged_(b_.variable(b_.word(0))) {
    if (!indices_) keys_ = b_.local(b_.getInt64Ty(), kRunBlock + 1);
    if (indices_ && suits_vectors()) return;
    for (int column = 0; column < width_; ++column)
      terms_.push_back(b_.local(part_type(b_, dtype_), kRunBlock + kRunLanes));
  }

  void take(const Span& span) {
    b_.loop(span.first, span.last, kRunBlock, [&](Value* first) {
      const Span block{span.outer, first,
                       b_.smaller(b_.CreateAdd(first, b_.word(kRunBlock)), span.last), span.origin};
      if (!terms_.empty()) list(block);
      const bool may_be_whole = terms_.empty() && !indices_->empty();
      b_.when(may_be_whole ? b_.CreateNot(reduce_if_one_run(block)) : nullptr, [&] {
        for_each_run(block, [&](Value* start, Value* end) { reduce(block, start, end); });
      });
    });
  }

  Value* logged() { return b_.get(logged_); }

 private:
  [[nodiscard]] bool varies(int id) const { return (frame_.axes[id] & axis_bit(axis_)) != 0; }

  [[nodiscard]] std::vector<bool> uniform_nodes() const {
    std::vector<bool> uniform(frame_.axes.size());
    for (int id = 0; indices_ && id < std::ssize(uniform); ++id) {
      const Instruction& node = nest_.statement.nodes[id];
      bool same = node.form.coefficient(axis_).is(0);
      node.for_each_input([&](int input) { same = same && uniform[input]; });
      uniform[id] = same || std::ranges::count(*indices_, id) > 0;
    }
    return uniform;
  }

  /// Whether a run's terms can be worked out in vectors, without gathers, and past its end.
  [[nodiscard]] bool suits_vectors() const {
    for (int id = 0; id < std::ssize(uniform_); ++id) {
      const Instruction& node = nest_.statement.nodes[id];
      if (uniform_[id]) continue;
      if (row_of(node.op).divides || node.op == Op::Segment || node.op == Op::Lookup) return false;
      if (node.op == Op::Load && vector_step(node.form, axis_, node.dtype) == 0) return false;
    }
    return !is_long(nest_.statement);
  }

  Scope in_column(const Scope& scope, int column) {
    return nest_.program.has_row ? scope.bind(nest_.program.row_axis(), b_.word(column)) : scope;
  }

  Value* listed_term(const Span& block, int column, Value* at) {
    return b_.at(terms_[column], b_.CreateMul(b_.CreateSub(at, block.first), b_.word(dtype_.size)));
  }
  Value* listed_key(const Span& block, Value* at) {
    return b_.word_at(keys_, b_.CreateSub(at, block.first));
  }

  /// A skipped point has some valid key, and adds nothing to it.
  void list(const Span& block) {
    nest_.for_each_position(block, false, [&](const Scope& position) {
      Value* at = position.coordinate(axis_);
      if (!indices_) b_.CreateStore(position.key(), listed_key(block, at));
      for (int column = 0; column < width_; ++column) {
        store(b_, {listed_term(block, column, at), 1, dtype_},
              {totals_.terms(in_column(position, column))});
      }
    });
  }

  /// The arrays in which a run's end shows, from the position `at` on.
  std::vector<Place> markers(const Span& block, Value* at) {
    if (!indices_) return {{listed_key(block, at), 1, i64}};
    const std::vector<bool> no_nodes(uniform_.size());
    const Scope position = block.outer.only(no_nodes).bind(axis_, at);
    std::vector<Place> places;
    for (const int id : *indices_) {
      const Instruction& load = nest_.statement.nodes[id];
      places.push_back(position.place(frame_.array(load.operand), load.form, native(load.dtype)));
    }
    return places;
  }

  /// A bit for each of `count` positions from `first` on that is in one run with the next.
  Value* continuing(const Span& block, Value* first, int count) {
    Value* all = b_.word(-1);
    for (const Place& marker : markers(block, first)) {
      const int size = static_cast<int>(marker.dtype.size);
      const int lanes = std::min(count, b_.features.vector_bytes / size);
      const auto items = [&](int from) {
        Value* address = b_.at(marker.pointer, b_.word(std::int64_t{from} * size));
        return load(b_, {address, lanes, marker.dtype}).real;
      };
      Value* bits = b_.word(0);
      for (int at = 0; at < count; at += lanes) {
        bits = b_.CreateOr(
            bits, b_.CreateShl(b_.mask_bits(b_.CreateICmpEQ(items(at), items(at + 1))), at));
      }
      all = b_.CreateAnd(all, bits);
    }
    return all;
  }

  void for_each_run(const Span& block, llvm::function_ref<void(Value*, Value*)> body) {
    if (indices_ && indices_->empty()) return body(block.first, block.last);
    if (!indices_) b_.CreateStore(b_.word(kNoKey), listed_key(block, block.last));
    Value* readable = indices_ ? frame_.extent(axis_) : b_.CreateAdd(block.last, b_.word(1));
    llvm::AllocaInst* start = b_.variable(block.first);
    b_.loop(block.first, block.last, kWord, [&](Value* first) {
      if (terms_.empty()) Prefetcher(frame_, false, axis_).streams(block.outer, first, kWord);
      Value* left = b_.CreateSub(block.last, first);
      llvm::AllocaInst* bits = b_.variable(b_.word(0));
      const auto one_by_one = [&] {
        b_.loop(first, b_.CreateSub(block.last, b_.word(1)), 1, [&](Value* at) {
          b_.increase(bits, b_.CreateShl(continuing(block, at, 1), b_.CreateSub(at, first)));
        });
      };
      b_.either(
          b_.CreateICmpSLT(b_.CreateAdd(first, b_.word(kWord)), readable),
          [&] { b_.set(bits, continuing(block, first, kWord)); }, one_by_one, Odds::Likely);
      // The block's last position ends a run, and those after it are another block's.
      Value* own = b_.CreateLShr(b_.word(-1),
                                 b_.CreateSub(b_.word(kWord), b_.smaller(left, b_.word(kWord))));
      Value* inner =
          b_.CreateLShr(own, b_.CreateZExt(b_.CreateICmpSLE(left, b_.word(kWord)), own->getType()));
      b_.for_each_bit(b_.CreateXor(own, b_.CreateAnd(b_.get(bits), inner)), [&](Value* bit) {
        Value* end = b_.CreateAdd(first, b_.CreateAdd(bit, b_.word(1)));
        body(b_.get(start), end);
        b_.set(start, end);
      });
    });
  }

  /// Logs the run [first, last). Its index is checked once.
  void reduce(const Span& block, Value* first, Value* last) {
    if (!indices_) {
      return log(b_.CreateLoad(b_.getInt64Ty(), listed_key(block, first)),
                 totals_of(block, {}, first, last));
    }
    const Scope leader = block.outer.only(uniform_).bind(axis_, first);
    log(leader.key(), totals_of(block, columns_of(block, leader), first, last));
  }

  /// Where a whole block begins and ends with the same indices, one pass sums it as a run and
  /// compares the others. Returns whether they were the same too, and so the run was logged.
  Value* reduce_if_one_run(const Span& block) {
    const std::vector<Place> firsts = markers(block, block.first);
    const auto differences = [&](Value* at, int lanes) {
      Value* any = b_.getFalse();
      const std::vector<Place> places = markers(block, at);
      for (std::size_t n = 0; n < places.size(); ++n) {
        Value* items = load(b_, {places[n].pointer, lanes, places[n].dtype}).real;
        any = b_.CreateOr(
            any, b_.any(b_.CreateICmpNE(items, b_.spread(load(b_, firsts[n]).real, lanes))));
      }
      return any;
    };
    llvm::AllocaInst* one_run = b_.variable(
        b_.CreateAnd(b_.CreateICmpEQ(b_.CreateSub(block.last, block.first), b_.word(kRunBlock)),
                     b_.CreateNot(differences(b_.CreateSub(block.last, b_.word(1)), 1))));
    b_.when(b_.get(one_run), [&] {
      const Scope leader = block.outer.only(uniform_).bind(axis_, block.first);
      const std::vector<Scope> columns = columns_of(block, leader);
      std::vector<llvm::AllocaInst*> lanes(width_);
      std::ranges::generate(lanes, [&] { return b_.variable(totals_.nothing(kRunLanes)); });
      b_.loop(block.first, block.last, kRunLanes, [&](Value* at) {
        Prefetcher(frame_, false, axis_).streams(block.outer, at, kRunLanes);
        b_.set(one_run, b_.CreateAnd(b_.get(one_run), b_.CreateNot(differences(at, kRunLanes))));
        for (int column = 0; column < width_; ++column) {
          b_.set(lanes[column],
                 totals_.combined(b_.get(lanes[column]),
                                  totals_.terms(columns[column].bind(axis_, at, kRunLanes))));
        }
      });
      b_.when(b_.get(one_run), [&] {
        std::vector<Value*> totals(width_);
        std::ranges::transform(lanes, totals.begin(),
                               [&](auto* own) { return totals_.in_lanes(b_.get(own)); });
        log(leader.key(), totals);
      });
    });
    return b_.get(one_run);
  }

  /// Unless the terms are listed, a scope for each column with all that is the same along the run.
  std::vector<Scope> columns_of(const Span& block, const Scope& leader) {
    std::vector<Scope> columns;
    for (int column = 0; terms_.empty() && column < width_; ++column) {
      const Scope known = in_column(leader, column);
      Scope own = in_column(block.outer, column);
      for (int id = 0; id < std::ssize(uniform_); ++id) {
        if (uniform_[id] && varies(id)) own = own.given(id, known.cell(id));
      }
      columns.push_back(own);
    }
    return columns;
  }

  std::vector<Value*> totals_of(const Span& block, std::span<const Scope> columns, Value* first,
                                Value* last) {
    const auto listed = [&](int column,
                            Value* at) {  // Frozen, since some lanes were never written.
      return b_.CreateFreeze(load(b_, {listed_term(block, column, at), kRunLanes, dtype_}).real);
    };
    std::vector<llvm::AllocaInst*> totals(width_);
    std::ranges::generate(totals, [&] { return b_.variable(totals_.nothing()); });
    Value* count = b_.CreateSub(last, first);
    const auto of_short = [&] {
      for (int column = 0; column < width_; ++column) {
        Value* terms = terms_.empty() ? totals_.terms(columns[column].bind(axis_, first, kRunLanes))
                                      : listed(column, first);
        Value* own = totals_.only_first(count, terms, totals_.nothing());
        b_.set(totals[column], totals_.of_each(own, totals_.nothing()));
      }
    };
    const auto of_any = [&] {
      for (int column = 0; column < width_; ++column) {
        b_.set(totals[column], totals_.in_lanes(first, last, [&](Value* at) {
          if (!terms_.empty()) return listed(column, at);
          if (indices_->empty())
            Prefetcher(frame_, false, axis_).streams(block.outer, at, kRunLanes);
          return totals_.lanes_of_terms(columns[column], axis_, at);
        }));
      }
    };
    Value* fits = b_.CreateICmpSLE(b_.CreateAdd(first, b_.word(kRunLanes)), frame_.extent(axis_));
    b_.either(b_.CreateAnd(b_.CreateICmpSLE(count, b_.word(kRunLanes)), fits), of_short, of_any);
    std::vector<Value*> values(width_);
    std::ranges::transform(totals, values.begin(), [&](auto* total) { return b_.get(total); });
    return values;
  }

  /// A run that goes on from the last block joins its entry.
  void log(Value* key, const std::vector<Value*>& totals) {
    const auto put = [&](Combine how) {
      Value* entry =
          b_.CreateMul(b_.CreateSub(logged(), b_.word(1)), b_.word(width_ * dtype_.size));
      Value* row = b_.at(frame_.piece_pointer(offsetof(SumPiece, totals)), entry);
      for (int column = 0; column < width_; ++column)
        update(b_, how, {b_.at(row, b_.word(column * dtype_.size)), 1, dtype_}, {totals[column]});
    };
    const auto add_entry = [&] {
      b_.return_if(b_.CreateICmpEQ(logged(), frame_.piece_word(offsetof(SumPiece, capacity))),
                   kOverflow);
      b_.CreateStore(key, b_.word_at(frame_.piece_pointer(offsetof(Piece, keys)), logged()));
      b_.increase(logged_, b_.word(1));
      b_.set(last_key_, key);
      put(Combine::Set);
    };
    b_.either(
        b_.CreateICmpNE(key, b_.get(last_key_)), add_entry, [&] { put(nest_.statement.combine); },
        Odds::Likely);
  }

  Nest& nest_;
  Builder& b_;
  Frame& frame_;
  Totals totals_;
  DType dtype_;
  int axis_;
  int width_;
  std::optional<std::vector<int>> indices_;  ///< See `plain_indices`.
  std::vector<bool> uniform_;                ///< The nodes that those keep the same along a run.
  Value* keys_ = nullptr;                    ///< A block's, unless there are such indices.
  std::vector<Value*> terms_;  ///< A block's for each column, unless they are read in vectors.
  llvm::AllocaInst *last_key_, *logged_;
};

}  // namespace

Value* emit_runs(Nest& nest) {
  RunLog log(nest);
  nest.for_each_span(Scope(nest.frame), [&](const Span& span) { log.take(span); });
  return log.logged();
}

}  // namespace indexjit::cpu
