#include "compiler/llvm/scope.h"

#include <llvm/IR/IntrinsicsX86.h>

namespace indexjit::cpu {

Frame::Frame(Builder& builder, const Program& program)
    : b(builder),
      program(program),
      statement(program.statement),
      axes(dependencies(program.statement.nodes)),
      entry_(builder.getContext()) {
  llvm::Function* function = b.GetInsertBlock()->getParent();
  llvm::BasicBlock* body = llvm::BasicBlock::Create(b.getContext(), "body", function);
  entry_.SetInsertPoint(b.CreateBr(body));
  b.SetInsertPoint(body);
  static_assert(offsetof(driver::Job, arguments) == 0);
  arguments_ = invariant(b.getPtrTy(), function->getArg(0), b.word(0));
  arrays_ = function->getArg(1);
  piece = function->getArg(2);
}

Value* Frame::invariant(llvm::Type* type, Value* words, Value* index) {
  return entry_.CreateLoad(type, entry_.CreateGEP(b.getInt64Ty(), words, index));
}

Value* Frame::number(const Argument& argument) {
  return argument.baked() ? b.word(argument.value)
                          : invariant(b.getInt64Ty(), arguments_, b.word(argument.index));
}

Value* Frame::array(const Argument& operand) {
  return invariant(b.getPtrTy(), arrays_, number(operand));
}

Value* Frame::piece_word(std::size_t offset) {
  return invariant(b.getInt64Ty(), piece, b.getInt64(offset / 8));
}

Value* Frame::piece_pointer(std::size_t offset) {
  return invariant(b.getPtrTy(), piece, b.getInt64(offset / 8));
}

bool shuffles(const Frame& frame, int id) {
  return frame.program.fetches[id].type == Fetch::Type::Shuffle && frame.b.features.byte_permutes;
}

Scope::Scope(Frame& frame)
    : frame_(&frame), coordinates_(frame.statement.rank()), cells_(frame.statement.nodes.size()) {}

Scope Scope::bind_plain(int axis, Value* coordinate, llvm::BasicBlock* otherwise) const {
  Scope hopeful = *this;
  hopeful.otherwise_ = otherwise;
  Scope inner = hopeful.bind(axis, coordinate);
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

Scope Scope::bind_none() const {
  Scope settled = *this;
  settled.emit_ready();
  return settled;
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
  return guess;
}

Scope Scope::shifted(const Address& form, Value* bytes) const {
  Scope moved = *this;
  moved.shifts_.emplace_back(&form, bytes);
  return moved;
}

void Scope::emit_ready() {
  for (std::size_t id = 0; id < cells_.size(); ++id) {
    const bool ready = (frame_->axes[id] & ~bound_) == 0 && (wanted_ == nullptr || (*wanted_)[id]);
    if (ready && cells_[id].number.real == nullptr) cells_[id] = emit(static_cast<int>(id));
  }
}

Value* Scope::enabled() const {
  const int condition = frame_->statement.condition;
  if (condition < 0 || cells_[condition].number.real == nullptr) return active_;
  const Cell& cell = cells_[condition];
  Builder& b = frame_->b;
  return b.both(b.both(cell.valid, b.CreateIsNotNull(cell.number.real)), active_);
}

Scope::Offset Scope::split(const Address& form, std::int64_t item_size) const {
  Builder& b = frame_->b;
  Offset offset{frame_->number(form.constant)};
  const auto add = [&](Value* count, const Argument& coefficient) {
    const int lanes = Builder::lanes_of(count);
    Value* term = b.CreateMul(count, b.spread(frame_->number(coefficient), lanes));
    Value*& sum = lanes == 1 ? offset.shared : offset.by_lane;
    offset.contiguous = offset.contiguous && lanes == 1;
    sum = sum == nullptr ? term : b.CreateAdd(sum, term);
  };
  // Outer terms come first, so that their sum can leave the inner loops.
  for (int level = 0; level < frame_->statement.rank(); ++level) {
    for (const auto& [id, coefficient] : form.lookups) {
      const int own_level = std::max(static_cast<int>(std::bit_width(frame_->axes[id])) - 1, 0);
      if (own_level == level && cells_[id].number.real != nullptr)
        add(cells_[id].number.real, coefficient);
    }
    const Argument stride = form.coefficient(level);
    if (stride.is(0) || (bound_ & axis_bit(level)) == 0) continue;
    add(coordinates_[level], stride);
    if (level != vector_axis_) continue;
    const bool alone = offset.by_lane == nullptr;
    add(b.iota(lanes_), stride);
    offset.contiguous = alone && stride.is(item_size);
  }
  return offset;
}

Value* Scope::offset(const Address& form) const {
  const Offset parts = split(form, 0);
  Builder& b = frame_->b;
  return parts.by_lane == nullptr ? parts.shared
                                  : b.CreateAdd(b.spread(parts.shared, lanes_), parts.by_lane);
}

Place Scope::place(Value* base, const Address& form, DType dtype) const {
  Builder& b = frame_->b;
  Address varying = form;
  varying.constant = {};
  const Offset parts = split(varying, dtype.size);
  Value* first = b.at(b.at(base, frame_->number(form.constant)), parts.shared);
  for (const auto& [shifted, bytes] : shifts_) {
    if (shifted == &form) first = b.at(first, bytes);
  }
  if (parts.by_lane == nullptr) return {first, 1, dtype};
  return {parts.contiguous ? first : b.at(first, parts.by_lane), lanes_, dtype};
}

Place Scope::destination_place(Value* base) const {
  const auto& to = destination();
  return place(base != nullptr ? base : frame_->array(to.operand), to.form, to.dtype);
}

Cell Scope::emit(int id) const {
  Builder& b = frame_->b;
  const Instruction& node = frame_->statement.nodes[id];
  Value* valid = nullptr;
  node.for_each_input([&](int input) { valid = b.both(valid, cells_[input].valid); });
  // Whether the node takes effect. Whatever an inactive lane holds is never used.
  const bool by_lane = lanes_ > 1 && (frame_->axes[id] & axis_bit(vector_axis_)) != 0;
  Value* live = by_lane ? b.both(valid, active_) : valid;
  const Number x = node.a < 0 ? Number{} : cells_[node.a].number;
  const Number y = node.b < 0 ? Number{} : cells_[node.b].number;
  switch (node.op) {
    case Op::Constant:
      return {
          from_words(b, frame_->number(node.bits[0]), frame_->number(node.bits[1]), node.dtype)};
    case Op::Load:
      if (lanes_ == 64 && shuffles(*frame_, id)) return {emit_shuffle(node), valid};
      return {load(b, place(frame_->array(node.operand), node.form, node.dtype), live), valid};
    case Op::Coordinate: return {{offset(node.form)}};
    case Op::Lookup: return emit_lookup(node, valid, live);
    case Op::Guard: return {valid == nullptr ? x : spread(b, x, Builder::lanes_of(valid)), valid};
    case Op::Fill: return {choose(b, cells_[node.a].valid, x, y)};
    case Op::Cast: return {cast(b, x, frame_->statement.nodes[node.a].dtype, node.dtype), valid};
    default:
      if (node.can_fail() && !speculative_) {
        b.return_if(b.both(live, b.CreateIsNull(y.real)), driver::kFailed);
      }
      return {compute(b, node.op, node.dtype, x, y), valid};
  }
}

Cell Scope::emit_lookup(const Instruction& node, Value* valid, Value* live) const {
  Builder& b = frame_->b;
  const DType from = frame_->statement.nodes[node.a].dtype;
  const bool is_signed = from.kind == Kind::Int;
  // Frozen, because another thread may change the index between the check and the use.
  Value* index = b.CreateFreeze(cast(b, cells_[node.a].number, from, i64).real);
  Value* bound = b.spread(frame_->number(node.bound), Builder::lanes_of(index));
  Value* zero = Builder::constant_like(index, 0);
  if (node.proven) return {{b.choose(valid, index, zero)}, valid};
  if (otherwise_ != nullptr) {
    b.jump_if(b.CreateICmpUGE(index, bound), otherwise_);
    return {{b.choose(valid, index, zero)}, valid};
  }
  if (plain_) return {{index}, b.both(valid, b.CreateICmpULT(index, bound))};
  if (node.wrap_negative) index = b.CreateAdd(index, b.CreateAnd(b.CreateAShr(index, 63), bound));
  Value* inside = b.CreateICmpULT(index, bound);

  if (node.mode == Mode::Fill) {
    valid = b.both(valid, inside);
  } else if (node.mode == Mode::Raise && speculative_) {
    // A wild address does a prefetch no harm, but a load through it must be held back.
    return {{index}, b.both(valid, inside)};
  } else if (node.mode == Mode::Raise) {
    b.return_if(b.both(live, b.CreateNot(inside)), driver::kFailed);
  } else if (node.mode == Mode::Clip) {
    if (is_signed) index = b.CreateBinaryIntrinsic(llvm::Intrinsic::smax, index, zero);
    index = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, index,
                                    b.CreateSub(bound, Builder::constant_like(bound, 1)));
  } else {
    llvm::AllocaInst* wrapped = b.variable(index);
    b.when(b.any(b.CreateNot(inside)), [&] {
      b.set(wrapped, compute(b, Op::Modulo, is_signed ? i64 : u64, {index}, {bound}).real);
    });
    index = b.get(wrapped);
  }
  return {{b.choose(valid, index, zero)}, valid};
}

Number Scope::emit_shuffle(const Instruction& node) const {
  Builder& b = frame_->b;
  const int lookup = node.form.lookups[0].id;
  auto* bytes = llvm::FixedVectorType::get(b.getInt8Ty(), 64);
  Value* bound = frame_->number(frame_->statement.nodes[lookup].bound);
  Value* table = b.at(frame_->array(node.operand), frame_->number(node.form.constant));
  const auto quarter = [&](int which) {
    Value* left = b.CreateSub(bound, b.word(which * 64L));
    left = b.CreateBinaryIntrinsic(llvm::Intrinsic::smax, b.smaller(left, b.word(64)), b.word(0));
    Value* present =
        b.CreateICmpULT(b.iota(64, 8), b.spread(b.CreateTrunc(left, b.getInt8Ty()), 64));
    return load(b, {b.at(table, b.word(which * 64L)), 64, u8}, present).real;
  };
  Value* index = b.CreateTrunc(b.spread(cells_[lookup].number.real, 64), bytes);
  const auto half = [&](int first) {
    return b.CreateIntrinsic(llvm::Intrinsic::x86_avx512_vpermi2var_qi_512, {},
                             {quarter(first), index, quarter(first + 1)});
  };
  return cast(b, {b.CreateSelect(b.CreateIsNeg(index), half(2), half(0))}, u8, node.dtype);
}

}  // namespace indexjit::cpu
