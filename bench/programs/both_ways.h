// Calls a driver function either through vramkeeper or as the driver exports it.
#pragma once

#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <fstream>
#include <stdexcept>

#include "workload.h"

// vramkeeper rewrites the loaded driver's symbols, so the driver's own come from its file.
class DriverFile {
  public:
    DriverFile() : handle(dlopen("libcuda.so.1", RTLD_NOW)) {
        link_map *map;
        require(handle && !dlinfo(handle, RTLD_DI_LINKMAP, &map), "the driver is loaded");
        std::ifstream file(map->l_name, std::ios::binary);
        const auto read = [&](size_t offset, size_t size) {
            std::string bytes(size, 0);
            require(bool(file.seekg(offset).read(bytes.data(), size)), "the driver's file is whole");
            return bytes;
        };
        const std::string head = read(0, sizeof(Elf64_Ehdr));
        const auto *header = reinterpret_cast<const Elf64_Ehdr *>(head.data());
        const std::string list = read(header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
        const auto *sections = reinterpret_cast<const Elf64_Shdr *>(list.data()), *table = sections;
        while (table->sh_type != SHT_DYNSYM) table++;
        const std::string names = read(sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
        const std::string symbols = read(table->sh_offset, table->sh_size);
        for (size_t at = 0; at < symbols.size(); at += sizeof(Elf64_Sym)) {
            const auto *symbol = reinterpret_cast<const Elf64_Sym *>(&symbols[at]);
            own[&names[symbol->st_name]] = reinterpret_cast<void *>(map->l_addr + symbol->st_value);
        }
    }

    void *find(const char *name, bool hooked) { return hooked ? dlsym(handle, name) : own.at(name); }

  private:
    void *handle;
    std::map<std::string, void *> own;
};

inline DriverFile &driver() {
    static DriverFile file;
    return file;
}

inline bool hooked = true;

#define TEXT(name) #name
// Calls a function in the way whose turn it is. `cuda.h` has turned `name` into the versioned name.
#define CALL(name, ...)                                                                                  \
    do {                                                                                                 \
        static void *const ways[] = {driver().find(TEXT(name), false), driver().find(TEXT(name), true)}; \
        if (const CUresult error = reinterpret_cast<decltype(&name)>(ways[hooked])(__VA_ARGS__))         \
            throw std::runtime_error(#name " gave error " + std::to_string(error));                      \
    } while (0)
