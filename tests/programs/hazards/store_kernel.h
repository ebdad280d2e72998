// A kernel that writes 1 to the four bytes that its argument points at.
#pragma once

static const char store_ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                                ".visible .entry store(.param .u64 target) {\n"
                                "  .reg .u64 %address;\n"
                                "  ld.param.u64 %address, [target];\n"
                                "  st.global.u32 [%address], 1;\n"
                                "  ret;\n}\n";
