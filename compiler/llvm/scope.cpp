#include "compiler/llvm/scope.h"

#include "compiler/llvm/bounds.h"
#include "compiler/llvm/offsets.h"

namespace indexjit::cpu {

int vector_step(const Address& form, int axis, DType dtype) {
  for (int step = 1; step <= (is_complex(dtype) ? 1 : kMaxVectorStep); ++step) {
    if (form.coefficient(axis).is(std::int64_t{step} * dtype.size)) return step;
  }
  return !is_complex(dtype) && form.coefficient(axis).is(-std::int64_t{dtype.size}) ? -1 : 0;
}

bool shuffles(const Frame& frame, int id) {
  if (frame.program.fetches[id].type != Fetch::Type::Shuffle) return false;
  const auto& nodes = frame.statement.nodes;
  const Instruction& lookup = nodes[nodes[id].form.lookups[0].id];
  return looks_up_bytes_faster(frame.b.features, nodes[lookup.a].dtype.size);
}

Scope::Scope(Frame& frame)
    : frame_(&frame), coordinates_(frame.statement.rank()), cells_(frame.statement.nodes.size()) {}

Scope Scope::bind_plain(int axis, Value* coordinate, llvm::BasicBlock* otherwise, int lanes) const {
  Scope hopeful = *this;
  hopeful.otherwise_ = otherwise;
  Scope inner = hopeful.bind(axis, coordinate, lanes);
  inner.otherwise_ = nullptr;
  return inner;
}

Scope Scope::bind(int axis, Value* coordinate, int lanes, Value* active) const {
  Scope inner = *this;
  inner.coordinates_[axis] = coordinate;
  inner.bound_ |= axis_bit(axis);
  if (lanes > 1) {
    inner.vector_axis_ = axis;
    inner.lanes_ = lanes;
    inner.active_ = active;
  }
  inner.emit_ready();
  return inner;
}

Scope Scope::enter_segment(Cell segment) const {
  Scope inner = *this;
  inner.cells_[frame_->program.walked] = segment;
  inner.bound_ |= kSegmentAxis;
  inner.emit_ready();
  return inner;
}

Scope Scope::enter_head(Value* head) const {
  Scope inner = given(frame_->statement.head, {{head}});
  inner.bound_ |= kHeadAxis;
  inner.emit_ready();
  return inner;
}

Scope Scope::given(int id, Cell cell) const {
  Scope informed = *this;
  informed.cells_[id] = cell;
  return informed;
}

Scope Scope::bind_none() const {
  Scope settled = *this;
  settled.emit_ready();
  return settled;
}

Scope Scope::bind_all() const {
  Scope inner = *this;
  inner.bound_ = ~AxisSet{0};
  inner.emit_ready();
  return inner;
}

Scope Scope::only(const std::vector<bool>& wanted) const {
  Scope narrowed = *this;
  narrowed.wanted_ = &wanted;
  return narrowed;
}

Scope Scope::speculative(bool plain) const {
  Scope guess = *this;
  guess.speculative_ = true;
  guess.plain_ = plain;
  guess.table_.reset();  // It may look past the block.
  return guess;
}

Scope Scope::seldom_negative() const {
  Scope hopeful = *this;
  hopeful.seldom_negative_ = !is_long(frame_->statement);
  return hopeful;
}

Scope Scope::shifted(const Address& form, Value* bytes, Argument step) const {
  Scope moved = *this;
  moved.shifts_.push_back({&form, bytes, step});
  return moved;
}

Scope Scope::redirected(const Address& form, Value* origin, std::int64_t pitch) const {
  Scope moved = *this;
  moved.redirections_.push_back({&form, origin, pitch});
  return moved;
}

Scope Scope::with_table(const Table& table) const {
  Scope informed = *this;
  informed.table_ = table;
  return informed;
}

Scope Scope::with_numbers(Numbers numbers) const {
  Scope informed = *this;
  informed.numbers_ = numbers;
  return informed;
}

void Scope::for_each_twin(llvm::function_ref<void(const Scope&)> body) const {
  const Program& program = frame_->program;
  if (!program.has_twins()) return body(*this);
  for (std::int64_t twin = 0; twin < program.statement.extents.back().value; ++twin)
    body(bind(program.row_axis(), frame_->b.word(twin)));
}

void Scope::emit_ready() {
  if (is_long(frame_->statement)) return emit_ready_in_blocks();
  for (int id = 0; id < std::ssize(cells_); ++id) {
    if (!is_ready(id)) continue;
    cells_[id] = emit(id);
    // A label that is plainly in bounds is not negative, which LLVM can't tell.
    const auto& nodes = frame_->statement.nodes;
    const Instruction& node = nodes[id];
    if (otherwise_ != nullptr && node.op == Op::Lookup && !node.proven &&
        voids_only_negatives(node.a))
      cells_[nodes[node.a].b] = {{frame_->b.getInt8(1)}};
  }
}

bool Scope::is_ready(int id) const {
  return (frame_->axes[id] & ~bound_) == 0 && (wanted_ == nullptr || (*wanted_)[id]) &&
         cells_[id].number.real == nullptr && !(table_ && (*table_->inner)[id]);
}

/// Parts of LLVM take quadratic time in the length of a block, and in how many values are live. So
/// blocks are cut short, and in the longest statements what only the value needs waits for the
/// innermost loop.
void Scope::emit_ready_in_blocks() {
  constexpr std::size_t kNodesInBlock = 24;
  constexpr std::size_t kMostHoistedNodes = 512;
  Builder& b = frame_->b;
  const auto& s = frame_->statement;
  // A plain copy starts on its row before that axis is bound.
  const bool waits = s.nodes.size() > kMostHoistedNodes && wanted_ == nullptr &&
                     std::popcount(bound_ & kRealAxes) < s.rank() && s.value >= 0 &&
                     s.nodes[s.value].op != Op::Load;
  const std::vector<bool> early = destination_nodes(s);
  std::vector<int> last_use(cells_.size());
  for (int id = 0; id < std::ssize(cells_); ++id) {
    s.nodes[id].for_each_input([&](int input) { last_use[input] = id; });
  }
  frame_->in_place = true;
  std::vector<int> block;
  for (int id = 0; id < std::ssize(cells_); ++id) {
    if (!is_ready(id) || (waits && !early[id])) continue;
    cells_[id] = emit(id);
    block.push_back(id);
    if (block.size() < kNodesInBlock) continue;
    // The stores keep LLVM from sinking the block's work into a later one. No piece begins below 0,
    // but it can't know, and so keeps the blocks apart.
    for (const int each : std::exchange(block, {})) {
      if (last_use[each] <= id) continue;
      std::ignore = cells_[each].number.map([&](Value* part) {
        return b.CreateAlignedStore(part, frame_->pinboard, llvm::Align(1), /*isVolatile=*/true);
      });
    }
    b.return_if(b.CreateIsNeg(b.CreateLoad(b.getInt64Ty(), frame_->piece, /*isVolatile=*/true)),
                kFailed);
  }
  frame_->in_place = false;
}

Number Scope::input(int id) const {
  if (id < 0) return {};
  const bool again = frame_->in_place && frame_->statement.nodes[id].op == Op::Constant;
  return again ? emit(id).number : cells_[id].number;
}

Value* Scope::enabled() const {
  const int condition = frame_->statement.condition;
  if (condition < 0 || cells_[condition].number.real == nullptr) return active_;
  const Cell& cell = cells_[condition];
  Builder& b = frame_->b;
  return b.both(b.both(cell.valid, b.CreateIsNotNull(cell.number.real)), active_);
}

Scope::Offset Scope::split(const Address& form, DType dtype) const {
  Builder& b = frame_->b;
  Offset offset{frame_->number(form.constant)};
  const auto add = [&](Value* count, const Argument& coefficient) {
    const int lanes = Builder::lanes_of(count);
    Value* term = b.CreateMul(count, b.spread(frame_->number(coefficient), lanes));
    Value*& sum = lanes == 1 ? offset.shared : offset.by_lane;
    if (lanes > 1) offset.step = 0;
    sum = sum == nullptr ? term : b.CreateAdd(sum, term);
  };
  // Outer terms come first, so that their sum can leave the inner loops.
  for (int level = 0; level < frame_->statement.rank(); ++level) {
    for (const auto& [id, coefficient] : form.lookups) {
      const int own_level =
          std::max(static_cast<int>(std::bit_width(frame_->axes[id] & kRealAxes)) - 1, 0);
      if (own_level == level && cells_[id].number.real != nullptr)
        add(cells_[id].number.real, coefficient);
    }
    const Argument stride = form.coefficient(level);
    if (stride.is(0) || (bound_ & axis_bit(level)) == 0) continue;
    add(coordinates_[level], stride);
    if (level != vector_axis_) continue;
    const bool alone = offset.by_lane == nullptr;
    add(b.iota(lanes_), stride);
    offset.step = alone ? vector_step(form, level, dtype) : 0;
  }
  return offset;
}

Value* Scope::offset(const Address& form) const {
  const Offset parts = split(form, u8);
  Builder& b = frame_->b;
  return parts.by_lane == nullptr ? parts.shared
                                  : b.CreateAdd(b.spread(parts.shared, lanes_), parts.by_lane);
}

Value* Scope::key_from(Value* origin) const {
  Builder& b = frame_->b;
  Address varying = destination().form;
  Value* start = b.CreateSub(frame_->number(std::exchange(varying.constant, {})), origin);
  // Frozen, or LLVM would move the subtraction back into the loop.
  return b.CreateAdd(offset(varying), b.spread(b.CreateFreeze(start), lanes_));
}

Place Scope::place(Value* base, const Address& form, DType dtype) const {
  Builder& b = frame_->b;
  const int row = frame_->program.row_axis();
  for (const auto& [redirected, origin, pitch] : redirections_) {
    if (redirected != &form || coordinates_[row] == nullptr) continue;
    Value* start = b.at(origin, b.CreateMul(coordinates_[row - 1], b.word(pitch)));
    return {b.at(start, b.CreateMul(coordinates_[row], b.word(dtype.size))), lanes_, dtype};
  }
  Address varying = form;
  varying.constant = {};
  const auto shift = std::ranges::find(shifts_, &form, &Shift::form);
  if (shift != shifts_.end() && !shift->step.is(0))
    varying.axes.push_back({frame_->statement.rank() - 1, shift->step});
  const Offset parts = split(varying, dtype);
  Value* first = b.at(b.at(base, frame_->number(form.constant)), parts.shared);
  if (shift != shifts_.end()) first = b.at(first, shift->bytes);
  if (parts.by_lane == nullptr) return {first, 1, dtype};
  if (parts.step == 0) return {b.at(first, parts.by_lane), lanes_, dtype};
  return {first, lanes_, dtype, parts.step};
}

Place Scope::destination_place(Value* base) const {
  const auto& to = destination();
  return place(base != nullptr ? base : frame_->array(to.operand), to.form, to.dtype);
}

Place Scope::place_in(const Table& table, DType dtype) const {
  Builder& b = frame_->b;
  const Program& program = frame_->program;
  Value* item = b.CreateMul(coordinates_[program.position_axis()], b.word(table.width));
  if (table.width > 1) item = b.CreateAdd(item, coordinates_[program.row_axis()]);
  const bool by_lane = lanes_ > 1 && (frame_->axes[table.input] & axis_bit(vector_axis_)) != 0;
  return {b.at(table.origin, b.CreateMul(item, b.word(dtype.size))), by_lane ? lanes_ : 1, dtype};
}

Cell Scope::emit(int id) const {
  Builder& b = frame_->b;
  const Instruction& node = frame_->statement.nodes[id];
  if (table_ && id == table_->output)
    return {load(b, place_in(*table_, node.dtype)), cells_[table_->input].valid};
  if (numbers_ && id == frame_->program.numbered && !(speculative_ && lanes_ > 1))
    return emit_listed_segment(id);
  if (node.op == Op::Select) return emit_select(node);
  Value* valid = nullptr;
  node.for_each_input([&](int input) { valid = b.both(valid, cells_[input].valid); });
  // Whether the node takes effect. Whatever an inactive lane holds is never used.
  const bool by_lane = lanes_ > 1 && (frame_->axes[id] & axis_bit(vector_axis_)) != 0;
  Value* live = by_lane ? b.both(valid, active_) : valid;
  const Number x = input(node.a);
  const Number y = input(node.b);
  switch (node.op) {
    case Op::Constant:
      return {
          from_words(b, frame_->number(node.bits[0]), frame_->number(node.bits[1]), node.dtype)};
    case Op::Load:
      // A ramp has no lookup, since it reads neighbours.
      if (lanes_ == kByteLookupLanes && shuffles(*frame_, id) &&
          cells_[node.form.lookups[0].id].number.real != nullptr) {
        Value* indices = b.spread(cells_[node.form.lookups[0].id].number.real, lanes_);
        Value* bytes = look_up_bytes(b, frame_->byte_tables.at(id), indices);
        return {cast(b, {bytes}, u8, node.dtype), valid};
      }
      return {load(b, place(frame_->array(node.operand), node.form, node.dtype), live), valid};
    case Op::Coordinate: return {{offset(node.form)}, valid};
    case Op::Segment: {
      const Cell found = Offsets(*frame_, id).follow(b.choose(live, x.real, b.word(0)));
      valid = b.both(valid, found.valid);
      return {{b.choose(valid, found.number.real, b.word(0))}, valid};
    }
    case Op::When:
      valid = b.both(valid, b.CreateIsNotNull(y.real));
      return {spread(b, x, Builder::lanes_of(valid)), valid};
    case Op::Bitcast: return {bitcast(b, x, node.dtype), valid};
    case Op::Lookup: return emit_lookup(node, valid, live);
    case Op::Guard: return {valid == nullptr ? x : spread(b, x, Builder::lanes_of(valid)), valid};
    case Op::Fill:
      return {(has_short_work(node.a) ? blend : choose)(b, cells_[node.a].valid, x, y)};
    case Op::Cast: return {cast(b, x, frame_->statement.nodes[node.a].dtype, node.dtype), valid};
    default:  // The elementwise ones.
      if (node.can_fail() && !speculative_) {
        b.return_if(b.both(live, b.CreateIsNull(y.real)), kFailed);
      }
      return {compute(b, node.op, native(frame_->statement.nodes[node.a].dtype), x, y), valid};
  }
}

Cell Scope::emit_listed_segment(int id) const {
  Builder& b = frame_->b;
  const int axis = frame_->program.position_axis();
  Value* position = coordinates_[axis];
  if (speculative_) {  // A guess may look past the block.
    position =
        b.larger(b.smaller(position, b.CreateSub(numbers_->last, b.word(1))), numbers_->first);
  }
  const Place place{b.at(numbers_->origin, b.CreateMul(position, b.word(i32.size))),
                    vector_axis_ == axis ? lanes_ : 1, i32};
  Value* number =
      cast(b, load(b, place).map([&](Value* part) { return b.CreateFreeze(part); }), i32, i64).real;
  const Cell found = Offsets(*frame_, id).cell_of(number);
  if (otherwise_ == nullptr) return found;
  b.jump_if(b.CreateNot(found.valid), otherwise_);
  return {{number}};
}

Cell Scope::emit_select(const Instruction& node) const {
  Builder& b = frame_->b;
  Value* truth = b.CreateIsNotNull(input(node.c).real);
  Value* valid = cells_[node.c].valid;
  if (cells_[node.a].valid != nullptr || cells_[node.b].valid != nullptr) {
    const auto known = [&](int id) { return b.both(cells_[id].valid, b.getTrue()); };
    valid = b.both(valid, b.choose(truth, known(node.a), known(node.b)));
  }
  return {spread(b, blend(b, truth, input(node.a), input(node.b)), Builder::lanes_of(valid)),
          valid};
}

bool Scope::has_short_work(int id) const {
  const Program& program = frame_->program;
  const auto& s = frame_->statement;
  if (!program.has_row) return true;
  if (program.reduces_row) return (frame_->axes[id] & axis_bit(program.row_axis())) != 0;
  return s.extents.back().baked() &&
         s.extents.back().value * s.destination.dtype.size <= kCacheLine;
}

bool Scope::voids_only_negatives(int id) const {
  const auto& nodes = frame_->statement.nodes;
  const Instruction& node = nodes[id];
  if (node.op != Op::When || cells_[node.a].valid != nullptr) return false;
  const Instruction& truth = nodes[node.b];
  return truth.op == Op::LessEqual && truth.b == node.a && nodes[truth.a].op == Op::Constant &&
         nodes[truth.a].bits[0].is(0);
}

Cell Scope::emit_lookup(const Instruction& node, Value* valid, Value* live) const {
  Builder& b = frame_->b;
  const DType from = frame_->statement.nodes[node.a].dtype;
  const bool is_signed = from.kind == Kind::Int;
  // Frozen, because another thread may change the index between the check and the use.
  const bool in_vectors = is_signed && cells_[node.a].number.lanes() > 1;
  Value* given =
      in_vectors ? b.CreateFreeze(cells_[node.a].number.real) : cells_[node.a].number.real;
  Value* index = b.CreateFreeze(cast(b, {given}, from, i64).real);
  Value* bound = b.spread(frame_->number(node.bound), Builder::lanes_of(index));
  Value* zero = Builder::constant_like(index, 0);
  const bool lone = has_short_work(node.a) && Builder::lanes_of(index) == 1 &&
                    Builder::lanes_of(live) == 1 && !speculative_;
  const auto or_zero = [&](Value* truth) {
    return lone && truth != nullptr ? b.without_branch(truth, index, zero)
                                    : b.choose(truth, index, zero);
  };
  if (node.proven) return {{b.choose(valid, index, zero)}, valid};
  if (otherwise_ != nullptr) {
    if (valid != nullptr && !voids_only_negatives(node.a))
      b.jump_if(b.CreateNot(valid), otherwise_);
    b.jump_if(in_vectors ? beyond(b, given, frame_->number(node.bound), false, false)
                         : outside(b, index, bound),
              otherwise_);
    return {{index}};
  }
  if (plain_) return {{index}, b.both(valid, b.CreateICmpULT(index, bound))};
  if (seldom_negative_ && node.wrap_negative && node.mode == Mode::Raise && !speculative_ &&
      live == nullptr && Builder::lanes_of(index) == 1) {
    llvm::AllocaInst* place = b.variable(index);
    const auto wrap = [&] {
      b.set(place, b.CreateAdd(index, bound));
      b.return_if(outside(b, b.get(place), bound), kFailed);
    };
    b.when(outside(b, index, bound), wrap, Odds::Unlikely);
    return {{b.get(place)}};
  }
  if (node.wrap_negative) index = b.CreateAdd(index, b.CreateAnd(b.CreateAShr(index, 63), bound));
  Value* inside = b.CreateICmpULT(index, bound);

  if (node.mode == Mode::Fill) {
    valid = b.both(valid, inside);
  } else if (node.mode == Mode::Raise && speculative_) {
    // A wild address does a prefetch no harm, but a load through it must be held back.
    return {{index}, b.both(valid, inside)};
  } else if (node.mode == Mode::Raise && lone && valid != nullptr) {
    index = or_zero(valid);
    b.when(b.CreateICmpUGE(index, bound), [&] { b.return_if(valid, kFailed); }, Odds::Unlikely);
    return {{index}, valid};
  } else if (node.mode == Mode::Raise && in_vectors) {
    Value* bad = beyond(b, given, frame_->number(node.bound), node.wrap_negative, live != nullptr);
    b.return_if(b.both(live, bad), kFailed);
  } else if (node.mode == Mode::Raise) {
    b.return_if(live == nullptr ? outside(b, index, bound) : b.both(live, b.CreateNot(inside)),
                kFailed);
  } else if (node.mode == Mode::Clip) {
    if (is_signed) index = b.CreateBinaryIntrinsic(llvm::Intrinsic::smax, index, zero);
    index = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, index,
                                    b.CreateSub(bound, Builder::constant_like(bound, 1)));
  } else {
    llvm::AllocaInst* wrapped = b.variable(index);
    b.when(b.any(b.CreateNot(inside)), [&] {
      Value* divisor = b.larger(bound, Builder::constant_like(bound, 1));
      Value* rest = is_signed ? b.CreateSRem(index, divisor) : b.CreateURem(index, divisor);
      b.set(wrapped, b.CreateAdd(rest, b.CreateAnd(b.CreateAShr(rest, 63), divisor)));
    });
    index = b.get(wrapped);
  }
  return {{or_zero(valid)}, valid};
}

}  // namespace indexjit::cpu
