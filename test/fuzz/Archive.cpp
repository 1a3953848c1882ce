// An archive with any graph in it is refused, or is read into a model that can be printed
// and lowered.
// An input is a JSON object of the archive's entries. A number stands for that many zero bytes.
#include "Archive/Program.h"
#include "Dice.h"
#include "JsonParts.h"
#include "Refusal.h"

#include "pumice/Import/TextForm.h"
#include "pumice/Ops/Lower.h"

#include <zip.h>

#include <charconv>

namespace {

using namespace pumice;
using test::JsonPart;

constexpr size_t kLargestWeight = 1 << 16;

std::string_view contentsOf(std::string_view value) {
  static const std::string zeros(kLargestWeight, '\0');
  size_t count = 0;
  bool isNumber = std::from_chars(value.begin(), value.end(), count).ec == std::errc();
  return isNumber ? std::string_view(zeros).substr(0, count) : value;
}

SharedBytes zipped(std::string_view entries) {
  std::unique_ptr<zip_source_t, void (*)(zip_source_t *)> source(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  zip_source_keep(source.get());
  zip_t *archive = zip_open_from_source(source.get(), ZIP_TRUNCATE, nullptr);
  for (const JsonPart &part : test::partsOfJson(entries)) {
    if (part.depth != 1)
      continue;
    std::string_view bytes = contentsOf(part.in(entries));
    zip_source_t *entry = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    if (int64_t at = zip_file_add(archive, std::string(part.key).c_str(), entry, 0); at >= 0)
      zip_set_file_compression(archive, at, ZIP_CM_STORE, 0);
    else
      zip_source_free(entry);
  }
  zip_close(archive);

  auto file = std::make_shared<std::vector<std::byte>>();
  if (zip_stat_t facts;
      zip_source_stat(source.get(), &facts) == 0 && zip_source_open(source.get()) == 0) {
    file->resize(facts.size);
    zip_source_read(source.get(), file->data(), file->size());
    zip_source_close(source.get());
  }
  return {file, *file};
}

/// Changes one value, mostly in a graph. Nearly every change of bytes would only break the syntax.
class Mutator {
public:
  Mutator(std::string_view json, unsigned seed)
      : json_(json), parts_(test::partsOfJson(json)), dice_(seed) {}

  std::string mutated() {
    if (parts_.size() < 2)
      return std::string(json_);
    const JsonPart &part = choose();
    std::string_view old = part.in(json_);
    if (part.isElement && dice_.oneIn(3))
      return dice_.oneIn(2) ? without(part) : with(part, concat(old, ",", old));
    if (dice_.oneIn(30))
      return without(part);
    bool isWhole = old.starts_with('{') || old.starts_with('[');
    bool borrows = isWhole || (old.starts_with('"') ? !dice_.oneIn(4) : dice_.oneIn(4));
    std::string value = borrows ? borrowed(part, json_, parts_) : changed(old);
    // A graph stays whole if a size or a dtype changes wherever it is recorded.
    return !isWhole && dice_.oneIn(3) ? everywhere(part, value) : with(part, value);
  }

  /// With an operator, an argument or a type from another archive.
  std::string crossedWith(std::string_view other) {
    if (parts_.size() < 2)
      return std::string(json_);
    const JsonPart &part = choose();
    return with(part, borrowed(part, other, test::partsOfJson(other)));
  }

private:
  /// The likeliest is an operator, an argument, or a tensor's dtype or sizes.
  const JsonPart &choose() {
    for (;;) {
      const JsonPart &part = parts_[dice_.below(parts_.size() - 1)];
      bool matters = part.key.starts_with("as_") || part.key == "arg" || part.key == "target" ||
                     part.key == "dtype" || part.key == "sizes" || part.key == "inputs";
      bool isLayout = part.outerKey == "strides" || part.outerKey == "storage_offset";
      if ((part.isInGraph && matters && !isLayout) || dice_.oneIn(12))
        return part;
    }
  }

  std::string borrowed(const JsonPart &part, std::string_view json,
                       const std::vector<JsonPart> &parts) {
    std::vector<std::string_view> values;
    bool takesAny = dice_.oneIn(30);
    for (const JsonPart &other : parts)
      if ((takesAny || other.isLike(part)) && other.depth > 1)
        values.push_back(other.in(json));
    return std::string(values.empty() ? part.in(json_) : dice_.pick(values));
  }

  std::string changed(std::string_view old) {
    if (old == "true" || old == "false")
      return old == "true" ? "false" : "true";
    if (!old.starts_with('"'))
      return old.find('.') == old.npos ? std::to_string(dice_.integer()) : concat(dice_.real());
    std::string text = test::mutatedText(std::string(old.substr(1, old.size() - 2)));
    std::erase_if(text, [](uint8_t c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; });
    return '"' + text + '"';
  }

  std::string with(const JsonPart &part, std::string_view value) const {
    return std::string(json_).replace(part.begin, part.end - part.begin, value);
  }

  std::string without(const JsonPart &part) const {
    size_t start = part.start, end = part.end;
    if (json_.substr(end).starts_with(','))
      ++end;
    else if (json_[start - 1] == ',')
      --start;
    return std::string(json_).erase(start, end - start);
  }

  std::string everywhere(const JsonPart &part, std::string_view value) const {
    std::string result;
    size_t done = 0;
    for (const JsonPart &other : parts_) {
      if (other.key == part.key && other.in(json_) == part.in(json_)) {
        result.append(json_, done, other.begin - done).append(value);
        done = other.end;
      }
    }
    return result.append(json_.substr(done));
  }

  std::string_view json_;
  std::vector<JsonPart> parts_;
  test::Dice dice_;
};

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize,
                                          unsigned seed) {
  return test::replaceInput(Mutator(test::asText(data, size), seed).mutated(), data, size, maxSize);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                            size_t otherSize, uint8_t *result, size_t maxSize,
                                            unsigned seed) {
  Mutator mutator(test::asText(data, size), seed);
  return test::replaceInput(mutator.crossedWith(test::asText(other, otherSize)), result, 0,
                            maxSize);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string_view entries = test::asText(data, size);
  if (!entries.starts_with('{'))
    return -1;
  std::optional<Model> model = test::unlessRefused(entries, [&] {
    Package package(zipped(entries));
    return readProgram(package);
  });
  if (model) {
    toString(*model);
    test::unlessRefused(entries, [&] { return lowerToPrimitives(*model); });
  }
  return 0;
}
