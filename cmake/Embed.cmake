# Writes `output`, a source whose `function` returns the names and texts of `files`.
set(entries "")
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(READ ${file} text)
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${output} "#include \"pumice/Support/EmbeddedFile.h\"
namespace pumice {
std::span<const EmbeddedFile> ${function}() {
  static constexpr EmbeddedFile files[] = {
${entries}  };
  return files;
}
}
")
