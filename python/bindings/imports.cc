#include "python/bindings/imports.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "samebits/core/error.h"

namespace samebits::python {
namespace {

// A 64-bit ELF object, as it lies in memory.
struct Library {
  uintptr_t base = 0;
  std::span<const Elf64_Phdr> segments;

  const Elf64_Phdr* segment(uint32_t type, uintptr_t address) const {
    const auto found = std::ranges::find_if(segments, [&](const Elf64_Phdr& each) {
      return each.p_type == type && address - base - each.p_vaddr < each.p_memsz;
    });
    return found == segments.end() ? nullptr : &*found;
  }

  // The value of an entry of the dynamic section, or 0.
  uintptr_t entry(int64_t tag) const {
    const auto dynamic = std::ranges::find(segments, PT_DYNAMIC, &Elf64_Phdr::p_type);
    if (dynamic == segments.end()) return 0;
    const auto* each = reinterpret_cast<const Elf64_Dyn*>(base + dynamic->p_vaddr);
    while (each->d_tag != DT_NULL && each->d_tag != tag) ++each;
    return each->d_tag == tag ? each->d_un.d_val : 0;
  }

  // Some loaders add the base to these entries, and some do not.
  template <class T>
  const T* table(int64_t tag) const {
    const uintptr_t value = entry(tag);
    return reinterpret_cast<const T*>(value < base ? base + value : value);
  }

  // The loader makes the whole pages of one segment read-only once it has filled them.
  void write(uintptr_t address, void* value) const {
    const auto size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
    const uintptr_t start = address / size * size;
    const bool is_locked = segment(PT_GNU_RELRO, start + size - 1) != nullptr;
    void* const page = reinterpret_cast<void*>(start);
    SAMEBITS_CHECK(!is_locked || mprotect(page, size, PROT_READ | PROT_WRITE) == 0,
                   "reproducible: Python's calls of libm cannot be redirected, as mprotect says: ",
                   std::strerror(errno));
    __atomic_store_n(reinterpret_cast<void**>(address), value, __ATOMIC_RELEASE);
    if (is_locked) mprotect(page, size, PROT_READ);
  }
};

Library library_at(const void* address) {
  struct Search {
    uintptr_t address;
    Library found;
  } search = {reinterpret_cast<uintptr_t>(address), {}};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& wanted = *static_cast<Search*>(data);
        const Library library = {info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}};
        if (library.segment(PT_LOAD, wanted.address) == nullptr) return 0;
        wanted.found = library;
        return 1;
      },
      &search);
  return search.found;
}

}  // namespace

void redirect_imports(const void* address, std::span<const Import> imports) {
  const Library library = library_at(address);
  const auto* const symbols = library.table<Elf64_Sym>(DT_SYMTAB);
  const auto* const names = library.table<char>(DT_STRTAB);
  // On x86-64 and aarch64, each relocation that names a function is a place for its address.
  for (const auto& [start, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    for (const Elf64_Rela& each :
         std::span(library.table<Elf64_Rela>(start), library.entry(size) / sizeof(Elf64_Rela))) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(each.r_info)];
      if (symbol.st_name == 0 || symbol.st_shndx != SHN_UNDEF) continue;
      const auto found =
          std::ranges::find(imports, std::string_view(names + symbol.st_name), &Import::name);
      if (found != imports.end()) library.write(library.base + each.r_offset, found->replacement);
    }
  }
}

}  // namespace samebits::python
