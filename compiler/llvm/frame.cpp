// The members of `Frame`, which load what stays the same throughout a kernel.
#include "compiler/llvm/scope.h"

namespace indexjit::cpu {

Frame::Frame(Builder& builder, const Program& program)
    : b(builder),
      program(program),
      statement(program.statement),
      axes(dependencies(program.statement.nodes, program.walked, program.statement.head)),
      entry_(builder.getContext()) {
  llvm::Function* function = b.GetInsertBlock()->getParent();
  llvm::BasicBlock* body = llvm::BasicBlock::Create(b.getContext(), "body", function);
  entry_.SetInsertPoint(b.CreateBr(body));
  b.SetInsertPoint(body);
  static_assert(offsetof(Job, arguments) == 0);
  arguments_ = invariant(b.getPtrTy(), function->getArg(0), b.word(0));
  arrays_ = function->getArg(1);
  piece = function->getArg(2);
  constexpr unsigned kWidestValue = 2048;
  if (is_long(statement)) pinboard = b.local(b.getInt8Ty(), kWidestValue);
  for (int id = 0; id < std::ssize(program.fetches) - 1; ++id) {
    if (!shuffles(*this, id)) continue;
    const Instruction& node = statement.nodes[id];
    byte_tables[id] = load_byte_table(b, b.at(array(node.operand), number(node.form.constant)),
                                      number(statement.nodes[node.form.lookups[0].id].bound));
  }
}

Value* Frame::invariant(llvm::Type* type, Value* words, Value* index) {
  llvm::IRBuilder<>& at = in_place ? b : entry_;
  return at.CreateLoad(type, at.CreateGEP(b.getInt64Ty(), words, index));
}

Value* Frame::number(const Argument& argument) {
  return argument.baked() ? b.word(argument.value)
                          : invariant(b.getInt64Ty(), arguments_, b.word(argument.index));
}

Value* Frame::array(const Argument& operand) {
  return invariant(b.getPtrTy(), arrays_, number(operand));
}

llvm::AllocaInst* Frame::lasting(std::int64_t initial) {
  llvm::AllocaInst* slot = b.local(b.getInt64Ty());
  entry_.CreateStore(b.word(initial), slot);
  return slot;
}

Value* Frame::job_word(std::size_t offset) {
  return invariant(b.getInt64Ty(), b.GetInsertBlock()->getParent()->getArg(0),
                   b.getInt64(offset / 8));
}

Value* Frame::piece_word(std::size_t offset) {
  return invariant(b.getInt64Ty(), piece, b.getInt64(offset / 8));
}

Value* Frame::piece_pointer(std::size_t offset) {
  return invariant(b.getPtrTy(), piece, b.getInt64(offset / 8));
}

Band Frame::band() {
  Value* width = extent(program.row_axis());
  if (!program.banded) return {b.word(0), width};
  return {piece_word(offsetof(Piece, first_column)),
          b.smaller(width, piece_word(offsetof(Piece, last_column)))};
}

}  // namespace indexjit::cpu
