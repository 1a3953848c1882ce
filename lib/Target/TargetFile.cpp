#include "Fields.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/Suggest.h"
#include "pumice/Target/Profiles.h"
#include "pumice/format/features.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <filesystem>

namespace pumice {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kTargetFileVersion = 2;
constexpr int kDeepestNesting = 8;
constexpr FieldRange kMatrixExtent{1, 1024};

/// Every field of a target file but `version` and `base`, in the order that they are written.
template <class SomeTarget, class Visitor> void forEachField(SomeTarget &target, Visitor visit) {
  visit("name", target.name);
  forEachLimit(target, visit);
  visit("features", target.features);
  visit("subgroupSize", target.subgroupSize, FieldRange{0, 128});
  visit("matrixShapes", target.matrixShapes);
  visit("prefersTextures", target.prefersTextures);
  visit("preciseIsSlow", target.preciseIsSlow);
  visit("computeUnits", target.computeUnits, FieldRange{1, 1 << 16});
  visit("plannedMemoryLimit", target.plannedMemoryLimit, FieldRange{0, INT64_MAX});
  visit("submissionMicroseconds", target.submissionMicroseconds, FieldRange{0, UINT32_MAX});
  visit("registerBudget", target.registerBudget, FieldRange{16, 1 << 16});
  visit("codeBudget", target.codeBudget, FieldRange{64, 1 << 20});
  visit("stepBudget", target.stepBudget, FieldRange{16, INT32_MAX});
  visit("rates", target.rates);
  visit("plans", target.plans);
  visit("tuning", target.tuning);
}

/// Reads the value of one key, and names the file and the key when it is wrong.
struct FieldReader {
  std::string_view origin;
  std::string_view key;

  void require(bool holds, const Json &value, std::string_view expected) const {
    if (!holds)
      fail(ErrorKind::BadInput, origin, ": '", key, "' holds ", value.dump(), ", but needs ",
           expected, ".");
  }

  void read(const Json &value, int64_t &field, FieldRange range) const {
    // An unsigned number past int64 turns negative here, and so falls outside every range.
    field = value.is_number_integer() ? value.get<int64_t>() : -1;
    require(field >= range.least && field <= range.most, value,
            concat("a whole number from ", range.least, " to ", range.most));
  }

  void read(const Json &value, std::array<int64_t, 3> &field, FieldRange range) const {
    require(value.is_array() && value.size() == field.size(), value, "a list of three numbers");
    for (size_t axis = 0; axis < field.size(); ++axis)
      read(value[axis], field[axis], range);
  }

  void read(const Json &value, bool &field) const {
    require(value.is_boolean(), value, "true or false");
    field = value.get<bool>();
  }

  void read(const Json &value, std::string &field) const {
    require(value.is_string(), value, "a string");
    field = value.get<std::string>();
  }

  void read(const Json &value, std::set<std::string, std::less<>> &features) const {
    require(value.is_array(), value, "a list of feature names");
    const std::vector<std::string> known(format::kFeatures.begin(), format::kFeatures.end());
    features.clear();
    for (const Json &entry : value) {
      std::string name;
      read(entry, name);
      if (std::ranges::find(known, name) == known.end())
        fail(ErrorKind::BadInput, origin, ": unknown feature '", name, "'.",
             didYouMean(name, known), " The features are ", join(known), ".");
      features.insert(name);
    }
  }

  void read(const Json &value, std::vector<MatrixShape> &shapes) const {
    require(value.is_array(), value, "a list of [m, n, k] shapes");
    shapes.clear();
    for (const Json &entry : value) {
      std::array<int64_t, 3> extents{};
      read(entry, extents, kMatrixExtent);
      shapes.push_back({extents[0], extents[1], extents[2]});
    }
  }

  void read(const Json &value, Rates &rates) const {
    require(value.is_object(), value, "an object that maps names to rates");
    std::vector<std::string> known;
    forEachRate(rates, [&](const std::string &name, double &rate) {
      known.push_back(name);
      if (!value.contains(name))
        return;
      rate = value[name].is_number() ? value[name].get<double>() : 0;
      FieldReader{origin, name}.require(rate >= 1e-6 && rate <= 1e12, value[name],
                                        "a number from 1e-6 to 1e12");
    });
    for (const auto &entry : value.items())
      if (std::ranges::find(known, entry.key()) == known.end())
        fail(ErrorKind::BadInput, origin, ": unknown rate '", entry.key(), "'.",
             didYouMean(entry.key(), known));
  }

  void read(const Json &value, std::vector<std::string> &plans) const {
    const std::vector<std::string> known = planNames();
    require(value.is_array(), value, "a list of plans");
    for (const Json &entry : value) {
      read(entry, plans.emplace_back());
      require(std::ranges::count(known, plans.back()) == 1 &&
                  std::ranges::count(plans, plans.back()) == 1,
              entry, concat("one of ", join(known), ", each at most once"));
    }
  }

  /// Entries add to those of the base.
  void read(const Json &value, std::map<std::string, std::string> &tuning) const {
    require(value.is_object(), value, "an object that maps problems to schedules");
    for (const auto &[problem, tile] : value.items())
      read(tile, tuning[problem]);
  }
};

Json parseObject(std::string_view text, std::string_view origin) {
  auto limitNesting = [&](int depth, Json::parse_event_t, Json &) {
    if (depth > kDeepestNesting)
      fail(ErrorKind::BadInput, origin, " nests too deeply to be a target file.");
    return true;
  };
  Json file;
  std::string problem = "it must hold one JSON object";
  try {
    file = Json::parse(text, limitNesting, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception &error) {
    problem = error.what();
    problem.erase(0, problem.find("] ") + 2);
  }
  if (!file.is_object())
    fail(ErrorKind::BadInput, origin, " is not a target file: ", problem,
         ". `pumice devices --json` writes one to start from.");
  return file;
}

Json inCurrentVersion(Json file, std::string_view origin) {
  int64_t version = 0;
  FieldReader{origin, "version"}.read(file.value("version", Json(1)), version, {1, INT64_MAX});
  if (version > kTargetFileVersion)
    fail(ErrorKind::BadInput, origin, " is a target file of version ", version,
         ", and this release reads up to version ", kTargetFileVersion, ". Upgrade Pumice.");
  if (version == 1)
    upgradeFromVersion1(file);
  return file;
}

Target readBase(const Json &file, std::string_view origin) {
  const FieldReader reader{origin, "base"};
  const std::vector<std::string> names = builtInTargetNames();
  std::string base;
  reader.read(file["base"], base);
  reader.require(std::ranges::find(names, base) != names.end(), file["base"],
                 concat("one of ", join(names)));
  return findTarget(base);
}

void checkConsistency(const Target &target, std::string_view origin) {
  if (target.subgroupSize != 0 && !std::has_single_bit(static_cast<uint64_t>(target.subgroupSize)))
    fail(ErrorKind::BadInput, origin, ": 'subgroupSize' must be a power of two, or 0 if unknown.");
  if (target.has(format::kCooperativeMatrix2) && !target.has(format::kCooperativeMatrix))
    fail(ErrorKind::BadInput, origin, ": the feature '", format::kCooperativeMatrix2, "' needs '",
         format::kCooperativeMatrix, "' too.");
}

} // namespace

Target parseOver(Target start, std::string_view json, std::string_view origin) {
  const Json file = inCurrentVersion(parseObject(json, origin), origin);
  Target target = file.contains("base") ? readBase(file, origin) : std::move(start);
  // A plan would pass the limits that a file has narrowed.
  target.plans.clear();
  target.name = std::filesystem::path(origin).stem().string();

  std::vector<std::string> keys = {"version", "base"};
  forEachField(target, [&](const char *key, auto &field, auto... range) {
    keys.emplace_back(key);
    if (file.contains(key))
      FieldReader{origin, key}.read(file[key], field, range...);
  });
  for (const auto &entry : file.items()) {
    if (std::ranges::find(keys, entry.key()) != keys.end())
      continue;
    const std::string suggestion = didYouMean(entry.key(), keys);
    fail(ErrorKind::BadInput, origin, ": unknown key '", entry.key(), "'.",
         suggestion.empty() ? concat(" The keys are ", join(keys), ".") : suggestion);
  }
  checkConsistency(target, origin);
  return target;
}

static void to_json(Json &json, const MatrixShape &shape) { json = {shape.m, shape.n, shape.k}; }

static void to_json(Json &json, const Rates &rates) {
  forEachRate(rates, [&](const std::string &name, double rate) { json[name] = rate; });
}

std::string toJson(const Target &target) {
  Json file = {{"version", kTargetFileVersion}};
  forEachField(target, [&](const char *key, const auto &field, auto...) { file[key] = field; });
  return file.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

} // namespace pumice
