// An archive with any JSON in it is refused, or is read into a model that can be printed
// and lowered.
// An input is a JSON object of the archive's entries. A number stands for that many zero bytes.
#include "Archive/Program.h"
#include "Refusal.h"

#include "pumice/Import/TextForm.h"
#include "pumice/Ops/Lower.h"

#include <nlohmann/json.hpp>
#include <zip.h>

#include <deque>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

namespace {

using namespace pumice;
using nlohmann::json;

constexpr size_t kLargestWeight = 1 << 16;

std::string textOf(const json &value) {
  return value.dump(-1, ' ', false, json::error_handler_t::ignore);
}

SharedBytes zipped(const json &entries) {
  std::unique_ptr<zip_source_t, void (*)(zip_source_t *)> source(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  zip_source_keep(source.get());
  zip_t *archive = zip_open_from_source(source.get(), ZIP_TRUNCATE, nullptr);
  std::deque<std::string> contents;
  for (const auto &[name, value] : entries.items()) {
    const std::string &bytes = contents.emplace_back(
        value.is_number_unsigned() ? std::string(value.get<size_t>() % kLargestWeight, '\0')
                                   : textOf(value));
    zip_source_t *entry = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    if (int64_t position = zip_file_add(archive, name.c_str(), entry, 0); position >= 0)
      zip_set_file_compression(archive, position, ZIP_CM_STORE, 0);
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

/// Changes one value of a document. Nearly every change to its bytes would only break the syntax.
class Mutator {
public:
  Mutator(json &root, unsigned seed) : random_(seed) { collect(root, ""); }

  void mutate() {
    auto [key, value] = pick(parts_);
    if (random_() % 2 == 0)
      *value = json(*pick(random_() % 8 == 0 ? parts_ : byKey_[key]).second);
    else if (value->is_string())
      *value = mutated(value->get<std::string>());
    else if (value->is_number())
      *value = pick(kNumbers);
    else if (value->is_boolean())
      *value = !value->get<bool>();
    else if (value->is_array() && !value->empty() && random_() % 2 == 0)
      value->push_back(json(pick(*value)));
    else if (value->is_structured() && !value->empty())
      value->erase(std::next(value->begin(), static_cast<int64_t>(random_() % value->size())));
  }

private:
  using Parts = std::vector<std::pair<std::string, json *>>;
  static constexpr auto kNumbers =
      std::to_array<int64_t>({0, 1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 17, -1, -2, -9, INT32_MAX,
                              1LL << 40, INT64_MAX, INT64_MIN});

  void collect(json &value, const std::string &key) {
    byKey_[key].push_back(parts_.emplace_back(key, &value));
    if (value.is_structured())
      for (auto child = value.begin(); child != value.end(); ++child)
        collect(*child, value.is_object() ? child.key() : key + "[]");
  }

  template <class Items> const typename Items::value_type &pick(const Items &items) {
    return items[random_() % items.size()];
  }

  static std::string mutated(std::string text) {
    size_t size = text.size();
    text.resize(size + 32);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(text.data()), size, text.size()));
    return text;
  }

  std::minstd_rand random_;
  Parts parts_;
  std::map<std::string, Parts> byKey_;
};

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize,
                                          unsigned seed) {
  json entries = json::parse(test::asText(data, size), nullptr, false);
  Mutator(entries, seed).mutate();
  std::string text = textOf(entries);
  return text.size() > maxSize ? size : text.copy(reinterpret_cast<char *>(data), maxSize);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  json entries = json::parse(test::asText(data, size), nullptr, false);
  if (!entries.is_object())
    return -1;
  std::optional<Model> model = test::unlessRefused([&] {
    Package package(zipped(entries));
    return readProgram(package);
  });
  if (model) {
    toString(*model);
    test::unlessRefused([&] { return lowerToPrimitives(*model); });
  }
  return 0;
}
