#include "compiler/llvm/entry.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <functional>

#include "compiler/ir/error.h"
#include "templates/export/call.h"

namespace indexjit::exported {
namespace {

/// Makes the function's result for a status and its message.
using Refusal = std::function<Value*(int status, const std::string& message)>;

llvm::Type* c_type(llvm::LLVMContext& context, const OperandType& type) {
  if (type.traits.role == Role::Array || is_complex(type.dtype)) {
    return llvm::PointerType::get(context, 0);
  }
  if (type.dtype == f32) return llvm::Type::getFloatTy(context);
  if (type.dtype == f64) return llvm::Type::getDoubleTy(context);
  return llvm::Type::getIntNTy(context, type.dtype.size * 8);
}

/// Its parameters are the operands in `slots`, `middle` pointers, the named extents, and `last`
/// pointers.
llvm::Function* declare(llvm::Module& module, const Blueprint& blueprint, const std::string& name,
                        unsigned result_bits, const std::vector<int>& slots, int middle, int last) {
  llvm::LLVMContext& context = module.getContext();
  std::vector<llvm::Type*> types;
  for (const int slot : slots) types.push_back(c_type(context, blueprint.operands[slot]));
  types.insert(types.end(), middle, llvm::PointerType::get(context, 0));
  types.insert(types.end(), blueprint.named_extents().size(), llvm::Type::getInt64Ty(context));
  types.insert(types.end(), last, llvm::PointerType::get(context, 0));
  auto* type = llvm::FunctionType::get(llvm::Type::getIntNTy(context, result_bits), types, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->setDoesNotThrow();
  return function;
}

/// The checks on sizes, which all three functions make.
class Sizes {
 public:
  Sizes(EntryBuilder& b, Refusal refuse) : b_(b), refuse_(std::move(refuse)) {}

  void refuse_if(Value* condition, int status, const std::string& message) {
    b_.exit_if(condition, [&] { return refuse_(status, message); });
  }

  /// Defines the variables of the scalars among `slots`, and those of the named extents.
  void take_arguments(llvm::Function& function, const std::vector<int>& slots, int middle) {
    const Blueprint& blueprint = b_.blueprint;
    unsigned place = 0;
    for (const int slot : slots) take_scalar(slot, function.getArg(place++));
    place += middle;
    for (const int id : blueprint.named_extents()) {
      Value* extent = function.getArg(place++);
      refuse_if(b_.CreateIsNeg(extent), INDEXJIT_EXPORT_VALUE_ERROR,
                text("the extent `", blueprint.variables[id].name, "` is negative"));
      b_.define(id, extent);
    }
    for (int slot = 0; slot < blueprint.parameters; ++slot) {
      const OperandType& type = blueprint.operands[slot];
      require_addressable(type.shape, type.dtype.size, text("`", blueprint.names[slot], "`"));
    }
  }

  /// Before masks are counted, this checks their largest lengths, and skips what depends on them.
  void check_round(const Round& round) {
    const Folded& folded = round.folded;
    for (const auto& [holds, kind, message] : folded.requirements) {
      if (!b_.knows(holds)) continue;
      refuse_if(
          b_.CreateIsNull(b_.number(holds)),
          kind == ErrorKind::Index ? INDEXJIT_EXPORT_INDEX_ERROR : INDEXJIT_EXPORT_VALUE_ERROR,
          message);
    }
    require_addressable(folded.shape, folded.dtype.size, "the result");
    require_addressable(round.unsimplified_extents, folded.dtype.size, "the view");
    for (const Check& check : folded.checks) {
      require_addressable(check.statement.extents, 1, "an index");
    }
  }

 private:
  void take_scalar(int slot, Value* argument) {
    const OperandType& type = b_.blueprint.operands[slot];
    if (type.traits.role != Role::Scalar) return;
    const auto define = [&](int word, Value* bits) {
      b_.define(type.bits[word].formula()->variable, bits);
    };
    if (!is_complex(type.dtype)) {
      Value* bits = b_.CreateBitCast(argument, b_.getIntNTy(type.dtype.size * 8));
      return define(0, b_.CreateIntCast(bits, b_.getInt64Ty(), type.dtype.kind == Kind::Int));
    }
    refuse_if(b_.CreateIsNull(argument), INDEXJIT_EXPORT_VALUE_ERROR,
              text("`", b_.blueprint.names[slot], "` is null"));
    for (int word = 0; word * 8 < static_cast<int>(type.dtype.size); ++word) {
      Value* address = b_.CreateConstGEP1_64(b_.getInt64Ty(), argument, word);
      define(word, b_.CreateAlignedLoad(b_.getInt64Ty(), address, llvm::Align(4)));
    }
  }

  void require_addressable(Shape shape, std::int64_t item_size, const std::string& what) {
    if (std::ranges::all_of(shape, &Int::known)) return;  // Folding has checked it.
    for (Int& extent : shape) extent = b_.largest_size(extent);
    refuse_if(b_.overflows(shape, item_size), INDEXJIT_EXPORT_VALUE_ERROR,
              what + " is too large to address: the limit is 2**63 bytes");
  }

  EntryBuilder& b_;
  Refusal refuse_;
};

/// Every slot's address, as far as it is known before the first round, and a spare word.
std::vector<Value*> addresses(EntryBuilder& b, llvm::Function& function, Sizes& sizes) {
  const Blueprint& blueprint = b.blueprint;
  std::vector<Value*> arrays(blueprint.operands.size() + 1, b.null());
  for (int slot = 0; slot < blueprint.parameters; ++slot) {
    const OperandType& type = blueprint.operands[slot];
    if (type.traits.role != Role::Array) continue;
    arrays[slot] = function.getArg(slot);
    sizes.refuse_if(
        b.CreateAnd(b.CreateIsNull(arrays[slot]), b.CreateIsNotNull(b.number(bytes_of(type)))),
        INDEXJIT_EXPORT_VALUE_ERROR, text("`", blueprint.names[slot], "` is null"));
  }
  int slot = blueprint.parameters;
  for (const auto& [type, bytes] : blueprint.constants) {
    if (!bytes.empty()) arrays[slot] = b.constant({bytes.data(), bytes.size()});
    ++slot;
  }
  arrays[blueprint.rounds.back().destination] =
      function.getArg(blueprint.has_out() ? blueprint.parameters : blueprint.written());
  return arrays;
}

void emit_run(llvm::Module& module, const Blueprint& blueprint, const std::string& symbol,
              Target& target) {
  std::vector<int> slots;
  for (int slot = 0; slot < blueprint.parameters; ++slot) slots.push_back(slot);
  const std::vector<int> masked = blueprint.masked_axes();
  const int middle = (blueprint.has_out() ? 1 : 0) + (masked.empty() ? 0 : 1);
  llvm::Function& function = *declare(module, blueprint, symbol, 32, slots, middle, 1);
  EntryBuilder b(&function, blueprint);

  Value* call = b.stack_bytes(sizeof(Call));
  const auto finish = [&](Value* outcome) {
    return b.CreateTrunc(b.CreateNeg(target.end(b, call, outcome)), b.getInt32Ty());
  };
  const auto go_on_unless_failed = [&](Value* outcome) {
    b.exit_if(b.CreateIsNeg(outcome), [&] { return finish(outcome); });
    return outcome;
  };
  go_on_unless_failed(
      b.call("indexjit_export_begin", {call, function.getArg(function.arg_size() - 1)}));
  Sizes sizes(b, [&](int status, const std::string& message) {
    return finish(
        b.call("indexjit_export_refuse", {call, b.getInt64(status), b.constant(message)}));
  });
  sizes.take_arguments(function, slots, middle);
  Value* lengths = masked.empty() ? nullptr : function.getArg(blueprint.parameters + 1);
  if (lengths != nullptr) {
    sizes.refuse_if(b.CreateIsNull(lengths), INDEXJIT_EXPORT_VALUE_ERROR, "`length` is null");
  }
  Value* arrays = b.record(addresses(b, function, sizes));

  for (const Round& round : blueprint.rounds) {
    sizes.check_round(round);
    if (blueprint.has_out() && &round == &blueprint.rounds.back()) {
      sizes.refuse_if(b.CreateAnd(b.CreateIsNull(function.getArg(blueprint.parameters)),
                                  b.CreateIsNotNull(b.number(product(round.folded.shape)))),
                      INDEXJIT_EXPORT_VALUE_ERROR, "`out` is null");
    }
    Value* length = go_on_unless_failed(target.run(b, round, call, arrays));
    if (round.length >= 0) b.define(round.length, length);
  }
  for (std::size_t at = 0; at < masked.size(); ++at) {
    b.CreateStore(b.number(blueprint.result().shape[masked[at]]),
                  b.CreateConstGEP1_64(b.getInt64Ty(), lengths, at));
  }
  b.CreateRet(finish(b.getInt64(0)));
}

void emit_shape(llvm::Module& module, const Blueprint& blueprint, const std::string& symbol) {
  const std::vector<int>& slots = blueprint.sizing_scalars;
  llvm::Function& function = *declare(module, blueprint, symbol + "_shape", 32, slots, 0, 1);
  EntryBuilder b(&function, blueprint);
  Sizes sizes(b, [&](int status, const std::string&) { return b.getInt32(status); });
  sizes.take_arguments(function, slots, 0);
  for (const Round& round : blueprint.rounds) sizes.check_round(round);
  Value* shape = function.getArg(function.arg_size() - 1);
  const Shape& extents = blueprint.result().shape;
  if (!extents.empty()) sizes.refuse_if(b.CreateIsNull(shape), INDEXJIT_EXPORT_VALUE_ERROR, {});
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    b.CreateStore(b.number(b.largest_size(extents[axis])),
                  b.CreateConstGEP1_64(b.getInt64Ty(), shape, axis));
  }
  b.CreateRet(b.getInt32(0));
}

/// Temporaries last until the call ends, and a round's scratch only as long as the round.
void emit_workspace_size(llvm::Module& module, const Blueprint& blueprint,
                         const std::string& symbol, Target& target) {
  const std::vector<int>& slots = blueprint.sizing_scalars;
  llvm::Function& function =
      *declare(module, blueprint, symbol + "_workspace_size", 64, slots, 0, 0);
  EntryBuilder b(&function, blueprint);
  Sizes sizes(b, [&](int, const std::string&) { return b.getInt64(0); });
  sizes.take_arguments(function, slots, 0);
  const auto add = [&](Value* total, Value* bytes) {
    Value* rounded =
        b.CreateAnd(b.CreateAdd(bytes, b.getInt64(kAlignment - 1)), b.getInt64(-kAlignment));
    return b.CreateBinaryIntrinsic(llvm::Intrinsic::uadd_sat, total, rounded);
  };
  Value* held = b.getInt64(0);
  Value* most = held;
  for (const Round& round : blueprint.rounds) {
    sizes.check_round(round);
    const bool last = &round == &blueprint.rounds.back();
    // An array that indexes itself in a write is copied first.
    if (!last || std::ranges::count(round.inputs, blueprint.written()) > 0) {
      held = add(held, b.number(b.largest_size(bytes_of(blueprint.operands[round.destination]))));
    }
    most =
        b.CreateBinaryIntrinsic(llvm::Intrinsic::umax, most, add(held, target.scratch(b, round)));
  }
  b.CreateRet(b.CreateSelect(b.CreateIsNull(most), most, add(most, b.getInt64(kAlignment))));
}

}  // namespace

std::array<Value*, 5> operand_words(EntryBuilder& b, const Round& round) {
  static_assert(sizeof(Operands) == 40 && sizeof(Input) == 16);
  const Blueprint& blueprint = b.blueprint;
  const Writes writes = &round != &blueprint.rounds.back() ? Writes::Temporary
                        : blueprint.has_out()              ? Writes::Result
                                                           : Writes::InPlace;
  std::vector<Value*> inputs;
  for (const int slot : round.inputs) {
    if (writes == Writes::Temporary || slot >= blueprint.parameters) continue;
    inputs.insert(inputs.end(), {b.getInt64(slot), b.number(bytes_of(blueprint.operands[slot]))});
  }
  return {b.getInt64(static_cast<int>(writes)), b.getInt64(round.destination),
          b.number(product(round.folded.shape) * round.folded.dtype.size), b.record(inputs),
          b.getInt64(inputs.size() / 2)};
}

void emit_entry_points(llvm::Module& module, const Blueprint& blueprint, const std::string& symbol,
                       Target& target) {
  emit_run(module, blueprint, symbol, target);
  emit_shape(module, blueprint, symbol);
  emit_workspace_size(module, blueprint, symbol, target);
}

}  // namespace indexjit::exported
