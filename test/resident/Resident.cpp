// Runs `pumice` commands in forks of one warm process. For a small graph, most of a command's time
// is loading the driver and parsing GLSL's built-in functions, which are then paid for once.
//
// The arguments are libraries to keep loaded. A request is a line of fields between tabs: a folder,
// a limit in seconds, NAME=VALUE for the environment, and the command. Its output goes to `stdout`
// and `stderr` in that folder. The reply is its exit status, or minus the signal that ended it.
#include <shaderc/shaderc.hpp>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <iostream>
#include <span>
#include <sstream>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

int commandMain(int argc, char **argv) asm("__real_main");
int residentMain(int argc, char **argv) asm("__wrap_main");

static int serve(const std::string &request) {
  std::vector<std::string> fields;
  std::istringstream line(request);
  for (std::string field; std::getline(line, field, '\t');)
    fields.push_back(field);
  if (chdir(fields.at(0).c_str()) != 0 || std::freopen("stdout", "w", stdout) == nullptr ||
      std::freopen("stderr", "w", stderr) == nullptr)
    std::abort();
  std::setvbuf(stderr, nullptr, _IONBF, 0);
  alarm(std::stoi(fields.at(1)));

  auto command = std::find(fields.begin() + 2, fields.end(), "pumice");
  for (std::string &variable : std::span(fields.begin() + 2, command))
    putenv(variable.data());
  std::vector<char *> words;
  for (std::string &word : std::span(command, fields.end()))
    words.push_back(word.data());
  int count = static_cast<int>(words.size());
  words.push_back(nullptr);
  int status = commandMain(count, words.data());
  std::fflush(stdout);
  return status;
}

int residentMain(int argc, char **argv) {
  for (const char *library : std::span(argv, argc).subspan(1))
    dlopen(library, RTLD_NOW);
  // glslang keeps its tables for as long as any compiler lives.
  shaderc::Compiler compiler;
  shaderc::CompileOptions options;
  options.SetTargetEnvironment(shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_1);
  compiler.CompileGlslToSpv("#version 450\nvoid main() {}", shaderc_compute_shader, "", options);

  for (std::string request; std::getline(std::cin, request);) {
    pid_t child = fork();
    if (child == 0)
      std::_Exit(serve(request));
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
      return EXIT_FAILURE;
    std::cout << (WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status)) << '\n'
              << std::flush;
  }
  return EXIT_SUCCESS;
}
