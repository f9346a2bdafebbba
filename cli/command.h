// The `indexjit` command, for the executable and for the Python package alike.
#pragma once

#include <string>
#include <vector>

namespace indexjit::cli {

/// `arguments` come after the program's name. Returns the exit status: 0, 1 if the work failed,
/// or 2 if the command line is wrong.
int run_command(std::vector<std::string> arguments);

}  // namespace indexjit::cli
