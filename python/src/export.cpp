#include "python/src/export.h"

#include "cli/command.h"
#include "indexjit/export.h"
#include "python/src/options.h"

namespace indexjit::python {
namespace {

std::string string_of(nb::handle value, const char* what) {
  return std::string(text_of(value, what));
}

std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// `number` is a bool, an int of at most 64 bits, a float or a complex number.
Scalar scalar_of(nb::handle number) {
  PyObject* object = number.ptr();
  if (PyBool_Check(object)) return object == Py_True;
  if (PyComplex_Check(object)) {
    return std::complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  }
  if (!PyLong_Check(object)) return nb::cast<double>(number);
  std::int64_t small = 0;
  return nb::try_cast(number, small) ? Scalar(small) : Scalar(nb::cast<std::uint64_t>(number));
}

PlanOptions read_plan_options(const nb::dict& given) {
  const auto option = [&](const char* name) { return PyDict_GetItemString(given.ptr(), name); };
  const Rules rules =
      read_rules(option("mode"), option("wrap_negative"), option("dialect"), option("padding"));
  const WriteOptions writing = read_write_options(option("ordered"), option("duplicates"));
  return {.mode = rules.mode,
          .fill_value = option("fill_value") != nullptr ? scalar_of(option("fill_value")) : 0,
          .wrap_negative = rules.wrap_negative,
          .dialect = rules.dialect,
          .ordered = writing.ordered,
          .duplicates = writing.duplicates,
          .padding = rules.padding,
          .copy = read_flag(option("copy"), false)};
}

void export_from_python(nb::handle source, const nb::dict& plan, nb::handle name,
                        const nb::list& arguments, const nb::bytes& folder, nb::handle target,
                        nb::handle cpu, nb::handle triple, nb::handle arch) {
  const ExportOptions options{
      .plan = read_plan_options(plan),
      .target = read_explain_options(target.ptr(), nullptr).target.value_or(DeviceType::Cpu),
      .cpu = string_of(cpu, "cpu"),
      .triple = string_of(triple, "triple"),
      .arch = string_of(arch, "arch")};
  std::vector<std::string> types;
  for (const nb::handle type : arguments) types.push_back(string_of(type, "each item of args"));
  const std::string plan_text = string_of(source, "text");
  const std::string function = string_of(name, "name");
  const std::string path = string_of(folder);
  const nb::gil_scoped_release released;
  export_plan(plan_text, function, types, path, options);
}

int run_command(const nb::list& given) {
  std::vector<std::string> arguments;
  for (const nb::handle argument : given)
    arguments.push_back(string_of(nb::cast<nb::bytes>(argument)));
  const nb::gil_scoped_release released;
  return cli::run_command(std::move(arguments));
}

}  // namespace

void add_export(nb::module_& module) {
  module.def("export_plan", export_from_python, nb::arg("text"), nb::arg("options"),
             nb::arg("name").none(), nb::arg("args"), nb::arg("folder"), nb::arg("target").none(),
             nb::arg("cpu"), nb::arg("triple"), nb::arg("arch"));
  module.def("run_command", run_command);
}

}  // namespace indexjit::python
