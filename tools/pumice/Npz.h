#pragma once

#include "Npy.h"
#include "pumice/Support/OutputFile.h"

#include <map>

namespace pumice::cli {

using Arrays = std::map<std::string, Array>;

/// Reads a .npz, or a lone .npy as `arr_0`. The contents decide which, not the name.
Arrays readArrays(const std::string &path);
/// The same, of a file that has been read.
Arrays parseArrays(const std::string &file, const std::string &path);
/// Writes a .npz. An existing file stays as it was if this fails.
void writeArrays(const std::string &path, const Arrays &arrays);
void writeArrays(OutputFile &file, const Arrays &arrays);

/// The whole of a file, which may be a pipe. Claims it as an input.
std::string readFile(const std::string &path);

} // namespace pumice::cli
