#include "TemporaryName.h"

#include "pumice/Support/Text.h"

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <random>
#include <unistd.h>

namespace pumice {

/// Never freed, since a signal handler may be reading it.
struct TemporaryName::Entry {
  std::string path;
  Entry *next = nullptr;
  std::atomic<bool> isLive = true;
};

namespace {

#ifdef _WIN32
constexpr std::array kEndingSignals = {SIGINT, SIGTERM};
#else
constexpr std::array kEndingSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ};
#endif

std::atomic<TemporaryName::Entry *> newestTemporary = nullptr;
std::array<void (*)(int), NSIG> earlierHandlers;

void removeTemporaries(int signal) {
  for (TemporaryName::Entry *entry = newestTemporary; entry != nullptr; entry = entry->next)
    if (entry->isLive)
      unlink(entry->path.c_str());
  std::signal(signal, earlierHandlers[signal]);
  std::raise(signal);
}

void catchEndingSignals() {
  for (int signal : kEndingSignals)
    if ((earlierHandlers[signal] = std::signal(signal, SIG_IGN)) != SIG_IGN)
      std::signal(signal, removeTemporaries);
}

} // namespace

TemporaryName::TemporaryName(const std::filesystem::path &folder) : entry_(new Entry) {
  static std::once_flag caught;
  std::call_once(caught, catchEndingSignals);
  std::random_device entropy;
  uint64_t number = std::uniform_int_distribution<uint64_t>()(entropy);
  entry_->path = (folder / concat(".pumice-", number, ".tmp")).string();
  entry_->next = newestTemporary;
  while (!newestTemporary.compare_exchange_weak(entry_->next, entry_)) {
  }
}

TemporaryName::~TemporaryName() {
  unlink(entry_->path.c_str());
  entry_->isLive = false;
}

const std::string &TemporaryName::path() const { return entry_->path; }

} // namespace pumice
