#include "cli/command.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "cli/reports.h"
#include "cli/values.h"
#include "runtime/api/export.h"

namespace indexjit::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;

constexpr const char* kTypes = R"(
A TYPE is name:dtype[extents] for a C-ordered array, or name:dtype for a scalar. An extent is
a number, or a name whose value is given at run time. The dtypes are bool, i8 to i64, u8 to u64,
f16, bf16, f32, f64, c64 and c128, or their full names. Put -- before a text that starts with -.
)";

/// The flags of `explain` and `export`.
struct Job {
  std::string text, file, fill_value = "0";
  std::vector<std::string> argument_types;
  ExportOptions options;
  Stage stage = Stage::Plan;
  std::string name, folder;
};

/// A flag that sets `value` to the enumerator at the place of its word, counting from `first`.
template <class Enum>
void add_choice(CLI::App& command, const char* flag, Enum& value,
                const std::vector<std::string>& words, const char* help, int first = 0) {
  const auto choose = [&value, words, first](const std::string& word) {
    value = static_cast<Enum>(first + (std::ranges::find(words, word) - words.begin()));
  };
  command.add_option_function<std::string>(flag, choose, help)
      ->transform(CLI::IsMember(words, CLI::ignore_case))
      ->type_name("WORD")
      ->default_str(words[0]);
}

void add_job_flags(CLI::App& command, Job& job) {
  CLI::Option* text =
      command.add_option("text", job.text, "The plan, such as \"x[i]\" or \"out[i] += v\"");
  command
      .add_option("--file", job.file, "Read the plan from this file instead; - is standard input")
      ->type_name("PATH")
      ->excludes(text);
  command.add_option("--arg", job.argument_types, "The type of one name in the plan; give each")
      ->type_name("TYPE")
      ->allow_extra_args(false);

  PlanOptions& plan = job.options.plan;
  add_choice(command, "--mode", plan.mode, {"raise", "wrap", "clip", "fill"},
             "What an index outside its axis does");
  command.add_option("--fill-value,--fill_value", job.fill_value, "What it reads in fill mode")
      ->type_name("NUMBER")
      ->default_str("0");
  command.add_flag("--wrap-negative,--wrap_negative,!--no-wrap-negative", plan.wrap_negative,
                   "Whether a negative index counts from the end, as it does by default");
  add_choice(command, "--dialect", plan.dialect, {"numpy", "torch"},
             "Whose rules place axes and promote types", 1);
  command.add_option("--padding", plan.padding, "An index that makes its element void")
      ->type_name("INTEGER");
  command.add_flag("--copy", plan.copy, "Write to new copies, which become results");
  command.add_flag("--ordered", plan.ordered, "Sum duplicates in the order of the indices");
  add_choice(command, "--duplicates", plan.duplicates, {"auto", "rare", "frequent", "sorted"},
             "A hint that replaces sampling; a wrong one costs only speed");

  add_choice(command, "--target", job.options.target, {"cpu", "cuda"}, "Where the arrays are");
  command.add_option("--cpu", job.options.cpu, "A CPU level such as x86-64-v3, or native")
      ->type_name("NAME");
  command.add_option("--triple", job.options.triple, "x86_64-linux-gnu or aarch64-linux-gnu")
      ->type_name("NAME");
  command.add_option("--arch", job.options.arch, "The GPU, for the target cuda")
      ->type_name("NAME")
      ->default_str("sm_80");
}

void complete(const CLI::App& command, Job& job) {
  if (command.count("--file") > 0) {
    job.text = read_plan_file(job.file);
  } else if (command.count("text") == 0) {
    throw CLI::RequiredError("The plan's text, or --file,");
  }
  job.options.plan.fill_value = read_number(job.fill_value);
}

void add_explain(CLI::App& app, Job& job) {
  CLI::App& command = *app.add_subcommand("explain", "Show a plan's statement, code or assembly");
  add_job_flags(command, job);
  add_choice(command, "--stage", job.stage, {"plan", "source", "asm"},
             "The plan, LLVM IR or CUDA C++, assembly or PTX");
  command.footer(std::string(kTypes) + R"(
Example:
  indexjit explain "x[:, 0, i, :]" --arg "x:f32[3,2,1000,1000]" --arg "i:i64[n]" --stage asm)");
  command.callback([&] {
    complete(command, job);
    std::cout << explain_types(job.text, job.argument_types, job.stage, job.options);
  });
}

void add_export(CLI::App& app, Job& job) {
  CLI::App& command = *app.add_subcommand("export", "Write a plan as a C header and a library");
  command.add_option("--name", job.name, "The C function; the files are NAME.h and libNAME.a")
      ->type_name("NAME")
      ->required();
  command.add_option("--out", job.folder, "Where to write them; it is created if missing")
      ->type_name("FOLDER")
      ->required();
  add_job_flags(command, job);
  command.footer(std::string(kTypes) + R"(
Without --cpu the library runs on any CPU of its architecture. With --target cuda, exporting
needs NVRTC and no GPU, and the library needs NVIDIA's driver and no NVRTC.

Example:
  indexjit export "x[i]" --arg "x:f32[rows,256]" --arg "i:i64[n]" --name take_rows --out gen)");
  command.callback([&] {
    complete(command, job);
    export_plan(job.text, job.name, job.argument_types, job.folder, job.options);
  });
}

int parse_and_run(std::vector<std::string> arguments) {
  CLI::App app("Explains and exports indexing plans, and manages the cache of kernels.",
               "indexjit");
  app.set_version_flag("--version", version_line());
  app.require_subcommand(0, 1);
  Job job;
  bool clear = false;
  app.add_subcommand("info", "Show versions, CPU features, threads, CUDA and the cache folder")
      ->callback([] { std::cout << report_info(); });
  add_explain(app, job);
  add_export(app, job);
  app.add_subcommand("cache", "Show what the disk cache holds")
      ->callback([&] { std::cout << report_cache(clear); })
      ->add_flag("--clear", clear, "Remove its entries");

  try {
    std::ranges::reverse(arguments);  // As CLI11 takes them.
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMisused;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::cerr << app.help();
  return kMisused;
}

}  // namespace

int run_command(std::vector<std::string> arguments) {
  try {
    const int status = parse_and_run(std::move(arguments));
    if (std::cout.flush()) return status;
    std::cerr << "indexjit: can't write to standard output\n";
  } catch (const std::bad_alloc&) {
    std::cerr << "indexjit: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "indexjit: " << error.what() << "\n";
  }
  return kFailed;
}

}  // namespace indexjit::cli
