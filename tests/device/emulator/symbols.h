/* The entry points of the stand-ins for NVIDIA's libraries, by name. */
#ifndef SHG_EMULATOR_SYMBOLS_H
#define SHG_EMULATOR_SYMBOLS_H

#include <map>
#include <string>

namespace emulator {

using symbols = std::map<std::string, void *>;

/* Each is empty if the toolkit lacks that library's header. */
symbols cudnn_symbols();
symbols nccl_symbols();

} // namespace emulator

#endif
