#include "Session.h"

namespace pumice::test {
namespace {

class Session {
public:
  Session(const Notebook &notebook, const runtime::Program &program, Ration &ration)
      : notebook_(notebook), program_(program.get()), ration_(ration) {
    ration_.suspend(true);
  }
  Session(const Session &) = delete;
  Session &operator=(const Session &) = delete;
  ~Session() { pumice_instance_destroy(instance_); }

  void play(Stage stage) {
    std::vector<std::byte> saved = notebook_.afterFirstNote;
    auto restore = [&] {
      insist(pumice_instance_restore_state, instance_, saved.data(), saved.size());
    };
    isRationed_ = stage == Stage::Noting;
    insist(pumice_instance_create, program_, nullptr, &instance_);
    if (stage == Stage::Noting) {
      note(0, [&] { insist(pumice_instance_reset_state, instance_); });
      insist(pumice_instance_save_state, instance_, saved.data(), saved.size());
      note(3, restore);
    }
    restore();

    isRationed_ = stage == Stage::Pondering;
    ponder(1);
    isRationed_ = true;
    if (stage == Stage::Pondering) {
      insist(pumice_instance_trim, instance_);
      ponder(9);
    } else if (stage == Stage::KeepingResults) {
      ponderOnDevice();
    } else if (stage == Stage::Updating) {
      replaceWeights(notebook_.otherWeights, notebook_.ponderedOtherwise);
      isRationed_ = false;
      replaceWeights(notebook_.firstWeights, notebook_.pondered);
      isRationed_ = true;
      moveStateByName(restore);
    }
    isRationed_ = false;
    ponder(3);
  }

private:
  /// Whether a function of the C API had the memory that it needed.
  template <class Function, class... Arguments> bool tries(Function function, Arguments... all) {
    bool isLimited = isRationed_ && !ration_.ranOut();
    ration_.suspend(!isLimited);
    pumice_status status = function(all...);
    ration_.suspend(true);
    if (status == PUMICE_ERROR_OUT_OF_MEMORY && isLimited && ration_.ranOut())
      return false;
    runtime::check(status);
    return true;
  }

  template <class Function, class... Arguments> void insist(Function function, Arguments... all) {
    if (!tries(function, all...))
      runtime::check(function(all...));
  }

  /// Whether the call was made. After a failure it may be refused, but must not be wrong.
  bool runsUnlessInvalid() {
    pumice_status status = pumice_instance_run(instance_);
    if (status != PUMICE_ERROR_INVALID_STATE)
      runtime::check(status);
    return status == PUMICE_OK;
  }

  pumice_value output() const {
    pumice_value value{};
    runtime::check(pumice_instance_get_output(instance_, 0, &value));
    return value;
  }

  void setInput(size_t index, const pumice_value &value) {
    insist(pumice_instance_set_input, instance_, index, &value);
  }

  void note(size_t call, const std::function<void()> &repair) {
    const auto &[rows, expected] = notebook_.notes.at(call);
    insist(pumice_instance_select, instance_, "note");
    setInput(0, floatsOf(rows));
    if (!tries(pumice_instance_run, instance_) && !runsUnlessInvalid()) {
      repair();
      insist(pumice_instance_run, instance_);
    }
    REQUIRE(holds(output(), expected));
  }

  void ponder(int64_t count) {
    cli::Arrays part = firstRows({{"x", notebook_.rows}, {"y", notebook_.pondered}}, count);
    insist(pumice_instance_select, instance_, "ponder");
    setInput(0, floatsOf(part["x"]));
    setInput(1, roundsOf(Notebook::kRounds));
    insist(startAndWait, instance_);
    REQUIRE(holds(output(), part["y"]));
  }

  void ponderOnDevice() {
    setInput(0, floatsOf(notebook_.rows));
    insist(pumice_instance_keep_output, instance_, 0, 1);
    insist(pumice_instance_run, instance_);
    pumice_tensor *kept = nullptr;
    insist(pumice_instance_get_output_tensor, instance_, 0, &kept);
    runtime::DeviceTensor tensor(kept);
    insist(pumice_instance_keep_output, instance_, 0, 0);
    insist(pumice_instance_set_input_tensor, instance_, 0, kept);
    insist(pumice_instance_run, instance_);
    REQUIRE(holds(output(), notebook_.ponderedTwice));

    cli::Array read = notebook_.rows;
    insist(pumice_tensor_read, kept, read.data.data(), read.data.size());
    REQUIRE(holds(floatsOf(read), notebook_.pondered));
  }

  void replaceWeights(std::span<const pumice_named_value> weights, const cli::Array &expected) {
    setInput(0, floatsOf(notebook_.rows));
    if (!tries(pumice_program_set_weights, program_, weights.data(), weights.size())) {
      if (runsUnlessInvalid())
        REQUIRE(
            (holds(output(), notebook_.pondered) || holds(output(), notebook_.ponderedOtherwise)));
      insist(pumice_program_set_weights, program_, weights.data(), weights.size());
    }
    insist(pumice_instance_run, instance_);
    REQUIRE(holds(output(), expected));
  }

  void moveStateByName(const std::function<void()> &repair) {
    cli::Array memory = notebook_.notes.at(0).second;
    insist(pumice_instance_read_state_tensor, instance_, "memory", memory.data.data(),
           memory.data.size());
    pumice_value value = floatsOf(memory);
    if (!tries(pumice_instance_reset_state_tensor, instance_, "memory") ||
        !tries(pumice_instance_write_state_tensor, instance_, "memory", &value))
      repair();
  }

  static pumice_status startAndWait(pumice_instance *instance) {
    pumice_status status = pumice_instance_start(instance);
    return status != PUMICE_OK ? status : pumice_instance_wait(instance);
  }

  const Notebook &notebook_;
  pumice_program *program_;
  Ration &ration_;
  bool isRationed_ = false;
  pumice_instance *instance_ = nullptr;
};

} // namespace

void playSession(const Notebook &notebook, const runtime::Program &program, Stage stage,
                 Ration &ration) {
  Session(notebook, program, ration).play(stage);
}

} // namespace pumice::test
