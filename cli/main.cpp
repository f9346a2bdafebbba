// The executable.
#include "cli/command.h"

int main(int count, char** arguments) {
  return indexjit::cli::run_command({arguments + (count > 0 ? 1 : 0), arguments + count});
}
