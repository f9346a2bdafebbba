#include "compiler/llvm/export/entry.h"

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
  for (const int slot : slots) types.push_back(c_type(context, blueprint.type_of(slot)));
  types.insert(types.end(), middle, llvm::PointerType::get(context, 0));
  types.insert(types.end(), blueprint.named_extents().size(), llvm::Type::getInt64Ty(context));
  types.insert(types.end(), last, llvm::PointerType::get(context, 0));
  auto* type = llvm::FunctionType::get(llvm::Type::getIntNTy(context, result_bits), types, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->setDoesNotThrow();
  return function;
}

/// The caller brings the result's memory.
bool creates_scratch(const Blueprint& blueprint, const Step& step) {
  return step.creates && blueprint.pipeline.buffers[step.destination()].use == Buffer::Use::Scratch;
}

Int most_bytes(const Blueprint& blueprint, const Step& step) {
  return product(blueprint.largest_shape(step)) * step.statement.destination.dtype.size;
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
      const OperandType& type = blueprint.type_of(slot);
      require_addressable(type.shape, type.dtype.size, text("`", blueprint.names[slot], "`"));
    }
  }

  /// Before masks are counted, this checks their largest lengths, and skips what depends on them.
  void check_step(const Step& step) {
    for (const Requirement& each : step.requirements) {
      if (!b_.knows(each.holds)) continue;
      refuse_if(
          b_.CreateIsNull(b_.number(each.holds)),
          each.kind == ErrorKind::Index ? INDEXJIT_EXPORT_INDEX_ERROR : INDEXJIT_EXPORT_VALUE_ERROR,
          each.message());
    }
    const std::int64_t item_size = step.statement.destination.dtype.size;
    require_addressable(b_.blueprint.largest_shape(step), item_size, "the result");
    require_addressable(step.statement.extents, item_size, "the view");
    for (const Check& check : step.checks) {
      require_addressable(check.statement.extents, 1, "an index");
    }
  }

 private:
  void take_scalar(int slot, Value* argument) {
    const OperandType& type = b_.blueprint.type_of(slot);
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

/// Every buffer's address, as far as it is known before the first step.
std::vector<Value*> addresses(EntryBuilder& b, llvm::Function& function, Sizes& sizes) {
  const Blueprint& blueprint = b.blueprint;
  std::vector<Value*> arrays(blueprint.pipeline.buffers.size(), b.null());
  for (int slot = 0; slot < blueprint.parameters; ++slot) {
    const OperandType& type = blueprint.type_of(slot);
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
  int place = blueprint.parameters;
  for (const int buffer : blueprint.outs()) arrays[buffer] = function.getArg(place++);
  return arrays;
}

/// In a workspace, buffers last until the call ends, and a step's own scratch only as long as it.
Value* workspace_bytes(EntryBuilder& b, Sizes& sizes, Target& target) {
  const Blueprint& blueprint = b.blueprint;
  const auto add = [&](Value* total, Value* bytes) {
    Value* rounded =
        b.CreateAnd(b.CreateAdd(bytes, b.getInt64(kAlignment - 1)), b.getInt64(-kAlignment));
    return b.CreateBinaryIntrinsic(llvm::Intrinsic::uadd_sat, total, rounded);
  };
  Value* held = b.getInt64(0);
  Value* most = held;
  for (const Step& step : blueprint.steps) {
    sizes.check_step(step);
    if (creates_scratch(blueprint, step))
      held = add(held, b.number(b.largest_size(most_bytes(blueprint, step))));
    most = b.CreateBinaryIntrinsic(llvm::Intrinsic::umax, most, add(held, target.scratch(b, step)));
  }
  return b.CreateSelect(b.CreateIsNull(most), most, add(most, b.getInt64(kAlignment)));
}

void emit_run(llvm::Module& module, const Blueprint& blueprint, const std::string& symbol,
              Target& target) {
  std::vector<int> slots;
  for (int slot = 0; slot < blueprint.parameters; ++slot) slots.push_back(slot);
  const auto masked = blueprint.masked_axes();
  const auto outs = static_cast<int>(blueprint.outs().size());
  const int middle = outs + (masked.empty() ? 0 : 1);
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
  Value* lengths = masked.empty() ? nullptr : function.getArg(blueprint.parameters + outs);
  if (lengths != nullptr) {
    sizes.refuse_if(b.CreateIsNull(lengths), INDEXJIT_EXPORT_VALUE_ERROR, "`length` is null");
  }
  const std::vector<Value*> given = addresses(b, function, sizes);
  Value* arrays = b.record(given);
  // Once one of several writes is done, the others must not lack memory.
  if (std::ranges::count(blueprint.steps, false, &Step::fresh) > 1)
    go_on_unless_failed(
        b.call("indexjit_export_reserve", {call, workspace_bytes(b, sizes, target)}));

  for (const Step& step : blueprint.steps) {
    sizes.check_step(step);
    if (step.creates && !creates_scratch(blueprint, step)) {
      sizes.refuse_if(
          b.CreateAnd(b.CreateIsNull(given[step.destination()]),
                      b.CreateIsNotNull(b.number(product(blueprint.largest_shape(step))))),
          INDEXJIT_EXPORT_VALUE_ERROR, text("`", blueprint.names[step.destination()], "` is null"));
    }
    Value* length = go_on_unless_failed(target.run(b, step, call, arrays));
    if (step.count >= 0)
      b.define(blueprint.pipeline.counts[step.count].variable.formula()->variable, length);
  }
  for (std::size_t at = 0; at < masked.size(); ++at) {
    b.CreateStore(b.number(blueprint.type_of(masked[at].first).shape[masked[at].second]),
                  b.CreateConstGEP1_64(b.getInt64Ty(), lengths, at));
  }
  b.CreateRet(finish(b.getInt64(0)));
}

void emit_shape(llvm::Module& module, const Blueprint& blueprint, const std::string& symbol) {
  const std::vector<int>& slots = blueprint.sizing_scalars;
  const std::span<const int> returned = blueprint.pipeline.returned();
  llvm::Function& function = *declare(module, blueprint, symbol + "_shape", 32, slots, 0,
                                      static_cast<int>(returned.size()));
  EntryBuilder b(&function, blueprint);
  Sizes sizes(b, [&](int status, const std::string&) { return b.getInt32(status); });
  sizes.take_arguments(function, slots, 0);
  for (const Step& step : blueprint.steps) sizes.check_step(step);
  unsigned place = function.arg_size() - returned.size();
  for (const int buffer : returned) {
    Value* shape = function.getArg(place++);
    const Shape& extents = blueprint.type_of(buffer).shape;
    if (!extents.empty()) sizes.refuse_if(b.CreateIsNull(shape), INDEXJIT_EXPORT_VALUE_ERROR, {});
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      b.CreateStore(b.number(b.largest_size(extents[axis])),
                    b.CreateConstGEP1_64(b.getInt64Ty(), shape, axis));
    }
  }
  b.CreateRet(b.getInt32(0));
}

void emit_workspace_size(llvm::Module& module, const Blueprint& blueprint,
                         const std::string& symbol, Target& target) {
  const std::vector<int>& slots = blueprint.sizing_scalars;
  llvm::Function& function =
      *declare(module, blueprint, symbol + "_workspace_size", 64, slots, 0, 0);
  EntryBuilder b(&function, blueprint);
  Sizes sizes(b, [&](int, const std::string&) { return b.getInt64(0); });
  sizes.take_arguments(function, slots, 0);
  b.CreateRet(workspace_bytes(b, sizes, target));
}

}  // namespace

Value* step_record(EntryBuilder& b, const Step& step, Value* job, Value* counter) {
  static_assert(sizeof(executor::Extent) == 16);
  const Blueprint& blueprint = b.blueprint;
  std::vector<Value*> exposed;
  for (const int buffer : step.exposed) {
    if (buffer >= blueprint.parameters) continue;
    exposed.insert(exposed.end(),
                   {b.getInt64(buffer), b.number(bytes_of(blueprint.type_of(buffer)))});
  }
  std::vector<Value*> released;
  for (const int buffer : step.released) released.push_back(b.getInt64(buffer));

  using Record = executor::Step<void>;
  std::vector<Value*> words(sizeof(Record) / 8);
  const auto set = [&](std::size_t offset, Value* word) { words[offset / 8] = word; };
  set(offsetof(Record, job), job);
  set(offsetof(Record, counter), counter != nullptr ? counter : b.null());
  set(offsetof(Record, destination), b.getInt64(step.destination()));
  set(offsetof(Record, bytes), b.number(most_bytes(blueprint, step)));
  set(offsetof(Record, row_bytes), b.number(step.statement.compact_stride));
  set(offsetof(Record, creates), b.getInt64(creates_scratch(blueprint, step) ? 1 : 0));
  set(offsetof(Record, fresh), b.getInt64(step.fresh ? 1 : 0));
  set(offsetof(Record, exposed), b.record(exposed));
  set(offsetof(Record, exposed_count), b.getInt64(exposed.size() / 2));
  set(offsetof(Record, released), b.record(released));
  set(offsetof(Record, released_count), b.getInt64(released.size()));
  return b.record(words);
}

std::array<Value*, 4> diagnosis_words(EntryBuilder& b, const Check* check) {
  static_assert(sizeof(Diagnosis) == 32);
  if (check == nullptr) return {b.null(), b.getInt64(0), b.getInt64(0), b.getInt64(0)};
  const Node& node = check->statement.nodes.back();
  const bool is_index =
      check->subject == Check::Subject::Index || check->subject == Check::Subject::Label;
  return {b.constant(b.blueprint.message_for(*check)),
          b.getInt64(node.op != Op::Lookup ? INDEXJIT_EXPORT_ZERO_DIVISION_ERROR
                     : is_index            ? INDEXJIT_EXPORT_INDEX_ERROR
                                           : INDEXJIT_EXPORT_VALUE_ERROR),
          b.getInt64(check->axis), b.number(node.bound)};
}

void emit_entry_points(llvm::Module& module, const Blueprint& blueprint, const std::string& symbol,
                       Target& target) {
  emit_run(module, blueprint, symbol, target);
  emit_shape(module, blueprint, symbol);
  emit_workspace_size(module, blueprint, symbol, target);
}

}  // namespace indexjit::exported
