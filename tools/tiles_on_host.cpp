// Runs a kernel on the host, and prints a digest of what it has changed in global memory.
// tiles_on_host.py includes this after the two versions of the kernel.
#include <signal.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>
#include <type_traits>

namespace host {
// A kernel does not say how large its buffers are, so each page is filled when it is first touched.
constexpr size_t kPage = 1 << 16, kBuffer = size_t{1} << 36, kMostBuffers = 64, kMostPages = 1 << 16;
char *memory;
void (*fillers[kMostBuffers])(char *, uint64_t);
size_t buffers, pages[kMostPages], touched;

uint64_t mixed(uint64_t x) {
  x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
  return (x ^ x >> 29) * 0xbf58476d1ce4e5b9 >> 8;
}

// Wide integers are often indices or counts, so they are small.
template <class T> void fill(char *page, uint64_t seed) {
  for (size_t i = 0; i < kPage / sizeof(T); ++i) {
    uint64_t random = mixed(seed * kPage + i + 1);
    if constexpr (std::is_integral_v<T>)
      reinterpret_cast<T *>(page)[i] = sizeof(T) == 1 ? random : random % 8;
    else
      reinterpret_cast<T *>(page)[i] = T(float(random % 2001) / 1000 - 0.9f);
  }
}

void on_first_touch(int, siginfo_t *fault, void *) {
  size_t page = (static_cast<char *>(fault->si_addr) - memory) / kPage;
  if (page >= buffers * kBuffer / kPage || touched == kMostPages) _Exit(3);
  mprotect(memory + page * kPage, kPage, PROT_READ | PROT_WRITE);
  fillers[page * kPage / kBuffer](memory + page * kPage, page);
  pages[touched++] = page;
}

template <class T> T argument(int number) {
  if constexpr (std::is_pointer_v<T>) {
    fillers[buffers] = fill<std::remove_pointer_t<T>>;
    return reinterpret_cast<T>(memory + kBuffer * buffers++ + kBuffer / 2);
  } else {
    return T(number);
  }
}

template <class... Arguments> void run(void (*kernel)(Arguments...), int number) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  memory = static_cast<char *>(mmap(nullptr, kBuffer * kMostBuffers, PROT_NONE, flags, -1, 0));
  struct sigaction action = {};
  action.sa_sigaction = on_first_touch;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  std::apply(kernel, std::tuple<Arguments...>{argument<Arguments>(number)...});
  static char before[kPage];
  uint64_t digest = 0, changed = 0;
  for (size_t n = 0; n < touched; ++n) {
    fillers[pages[n] * kPage / kBuffer](before, pages[n]);
    const char *after = memory + pages[n] * kPage;
    for (size_t i = 0; i < kPage; ++i)
      if (after[i] != before[i]) digest += mixed((pages[n] * kPage + i) << 8 | uint8_t(after[i])), ++changed;
  }
  printf("%lu bytes, digest %lx\n", changed, digest);
}
}  // namespace host

int main(int, char **words) {
  pto::NPUMemoryModel::Instance().Initialize(pto::NPUArch::HOST_ARCH);
  host::run(strcmp(words[1], "before") ? after::HOST_KERNEL : before::HOST_KERNEL, atoi(words[2]));
}
