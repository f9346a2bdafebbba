#include "compiler/export/header.h"

#include <map>

#include "compiler/export/c_names.h"
#include "compiler/ir/error.h"
#include "compiler/ir/print.h"

namespace indexjit::embedded {
std::string_view export_header();
std::string_view export_options();
}  // namespace indexjit::embedded

namespace indexjit::exported {
namespace {

constexpr const char* kOnDevice =
    R"( * Arrays and the workspace are in device memory; all other pointers are the host's. The work is
 * queued on options->stream, in the calling thread's current CUDA context, and may still be
 * running when the call returns. Only masks and the mode raise wait for the stream.
 *
)";

/// Halves are given as their bits, and complex numbers as pairs of reals.
std::string c_type(DType dtype) {
  dtype = component(dtype);
  if (dtype == f32) return "float";
  if (dtype == f64) return "double";
  if (dtype == boolean) return "bool";
  return text(dtype.kind == Kind::Int ? "int" : "uint", dtype.size * 8, "_t");
}

/// The text on one line and without its comments, after which nothing in it can end a C comment.
std::string one_line(std::string_view source) {
  std::string line;
  bool in_comment = false;
  for (const char c : source) {
    in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
    const bool blank = in_comment || c == '\\' || static_cast<unsigned char>(c) <= ' ';
    if (!blank) {
      line += c;
    } else if (!line.empty() && line.back() != ' ') {
      line += ' ';
    }
  }
  return line.ends_with(' ') ? line.substr(0, line.size() - 1) : line;
}

/// Replaces each `@KEY@`.
std::string fill_in(std::string_view form, const std::map<std::string_view, std::string>& values) {
  std::string filled;
  for (bool is_key = false;; is_key = !is_key) {
    const std::size_t end = form.find('@');
    filled += is_key ? values.at(form.substr(0, end)) : form.substr(0, end);
    if (end == std::string_view::npos) return filled;
    form.remove_prefix(end + 1);
  }
}

class Interface {
 public:
  Interface(const Blueprint& blueprint, const std::string& symbol)
      : blueprint_(blueprint), masked_(blueprint.masked_axes()) {
    NameScope scope;
    scope.reserve("options");
    scope.reserve(symbol + "_options");
    for (const int buffer : blueprint.outs()) scope.reserve(blueprint.names[buffer]);
    for (std::size_t at = 0; at < blueprint.pipeline.returned().size(); ++at)
      scope.reserve(shape_name(at));
    if (!masked_.empty()) scope.reserve("length");
    for (int slot = 0; slot < blueprint.parameters; ++slot) {
      parameters_.push_back(scope.claim(blueprint.names[slot]));
    }
    for (const int id : blueprint.named_extents()) {
      extents_[id] = scope.claim(blueprint.variables[id].name);
    }
  }

  /// Up to the options.
  [[nodiscard]] std::vector<std::string> parameters() const {
    std::vector<std::string> list;
    for (int slot = 0; slot < blueprint_.parameters; ++slot) list.push_back(declare(slot));
    for (const int buffer : blueprint_.outs())
      list.push_back(
          text(c_type(blueprint_.type_of(buffer).dtype), "* ", blueprint_.names[buffer]));
    if (!masked_.empty()) list.emplace_back("int64_t* length");
    for (const auto& [id, name] : extents_) list.push_back("int64_t " + name);
    return list;
  }

  /// The parameters that sizes depend on.
  [[nodiscard]] std::vector<std::string> sizes() const {
    std::vector<std::string> list;
    for (const int slot : blueprint_.sizing_scalars) list.push_back(declare(slot));
    for (const auto& [id, name] : extents_) list.push_back("int64_t " + name);
    return list;
  }

  /// Those of `_shape`: the sizes, and a shape for each array that the plan returns.
  [[nodiscard]] std::vector<std::string> shape_parameters() const {
    std::vector<std::string> list = sizes();
    const std::span<const int> returned = blueprint_.pipeline.returned();
    for (std::size_t at = 0; at < returned.size(); ++at) {
      const std::size_t rank = blueprint_.type_of(returned[at]).shape.size();
      list.push_back(rank == 0 ? "int64_t* " + shape_name(at)
                               : text("int64_t ", shape_name(at), "[", rank, "]"));
    }
    return list;
  }

  [[nodiscard]] std::string table() const {
    std::string lines;
    const auto add = [&](const std::string& name, const std::string& meaning) {
      lines += text(" *   ", name, std::string(name.size() < 8 ? 8 - name.size() : 0, ' '), " ",
                    meaning, "\n");
    };
    for (int slot = 0; slot < blueprint_.parameters; ++slot) {
      add(parameters_[slot], describe(blueprint_.type_of(slot)) +
                                 (blueprint_.writes_to(slot) ? ", updated in place" : ""));
    }
    const std::vector<int> outs = blueprint_.outs();
    for (const int buffer : outs)
      add(blueprint_.names[buffer], describe(blueprint_.type_of(buffer)) +
                                        (outs.size() == 1 ? ", the result" : ", a result"));
    Shape axes;
    std::vector<std::string> places;
    for (const auto& [buffer, axis] : masked_) {
      axes.emplace_back(axis);
      places.push_back(text("axis ", axis, " of ", blueprint_.names[buffer]));
    }
    if (!masked_.empty()) {
      add("length",
          outs.size() > 1    ? text("receives the extents of ", with_commas(places), ", one each")
          : axes.size() == 1 ? text("receives the result's extent on axis ", axes[0])
                             : text("receives the result's extents on axes ", axes, ", one each"));
    }
    return lines;
  }

 private:
  [[nodiscard]] std::string shape_name(std::size_t place) const {
    return blueprint_.pipeline.returned().size() == 1 ? "shape" : text("shape", place);
  }

  [[nodiscard]] std::string declare(int slot) const {
    const OperandType& type = blueprint_.type_of(slot);
    const std::string& name = parameters_[slot];
    if (type.traits.role == Role::Array) {
      return text(blueprint_.writes_to(slot) ? "" : "const ", c_type(type.dtype), "* ", name);
    }
    return is_complex(type.dtype) ? text("const ", c_type(type.dtype), " ", name, "[2]")
                                  : text(c_type(type.dtype), " ", name);
  }

  /// An extent that is neither a number nor a name is left to `_shape`.
  [[nodiscard]] std::string describe(const OperandType& type) const {
    if (type.traits.role != Role::Array) return to_text(type.dtype);
    std::vector<std::string> extents;
    for (const Int& extent : type.shape) {
      const auto named =
          extent.known() ? extents_.end() : extents_.find(extent.formula()->variable);
      extents.push_back(extent.known()            ? to_text(extent)
                        : named != extents_.end() ? named->second
                                                  : "?");
    }
    const bool c_ordered = type.strides == dense_strides(type.shape, type.dtype.size);
    return text(type.dtype, "[", with_commas(extents), "]", c_ordered ? "" : " in Fortran order");
  }

  const Blueprint& blueprint_;
  std::vector<std::pair<int, int>> masked_;
  std::vector<std::string> parameters_;
  std::map<int, std::string> extents_;
};

/// The rules of the plan's lookups and sums, in the words of `compile`.
std::string describe_options(const Blueprint& blueprint) {
  constexpr std::array kHints{"auto", "rare", "frequent", "sorted"};
  const Rules& rules = blueprint.rules;
  return text("mode=", rules.mode, ", wrap_negative=", rules.wrap_negative ? "true" : "false",
              ", dialect=", rules.dialect == Dialect::Torch ? "torch" : "numpy",
              ", ordered=", blueprint.preferences.ordered ? "true" : "false",
              ", duplicates=", kHints[static_cast<int>(blueprint.preferences.duplicates)],
              rules.padding ? text(", padding=", *rules.padding) : "");
}

}  // namespace

std::string write_header(const Blueprint& blueprint, const std::string& symbol, DeviceType device,
                         const std::string& target) {
  const Interface interface(blueprint, symbol);
  const std::vector<std::string> sizes = interface.sizes();
  const std::string which = blueprint.pipeline.returned().size() == 1 ? "the" : "each";
  const std::string shape_meaning = blueprint.outs().empty() ? which + " destination's shape"
                                    : blueprint.masked_axes().empty()
                                        ? which + " result's shape"
                                        : "the largest shape that masks allow";
  return fill_in(embedded::export_header(),
                 {{"NAME", symbol},
                  {"TEXT", one_line(blueprint.text)},
                  {"RULES", describe_options(blueprint)},
                  {"TARGET", target},
                  {"OPTIONS", std::string(embedded::export_options())},
                  {"TABLE", interface.table()},
                  {"DEVICE", device == DeviceType::Cuda ? kOnDevice : ""},
                  {"PARAMETERS", with_commas(interface.parameters())},
                  {"INDENT", std::string(symbol.size() + 5, ' ')},
                  {"SHAPE_MEANING", shape_meaning},
                  {"SHAPE_PARAMETERS", with_commas(interface.shape_parameters())},
                  {"SIZES", sizes.empty() ? "void" : with_commas(sizes)}});
}

}  // namespace indexjit::exported
