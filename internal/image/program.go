package image

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

var elfMachines = map[string]elf.Machine{
	"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "arm": elf.EM_ARM, "386": elf.EM_386,
	"ppc64le": elf.EM_PPC64, "s390x": elf.EM_S390, "riscv64": elf.EM_RISCV, "loong64": elf.EM_LOONGARCH,
}

// CheckProgram returns why r cannot run on arch in an image that has nothing else.
func CheckProgram(r io.ReaderAt, arch string) error {
	f, err := elf.NewFile(r)
	if err != nil || f.OSABI != elf.ELFOSABI_NONE && f.OSABI != elf.ELFOSABI_LINUX {
		return errors.New("it is not a Linux program")
	}
	if f.Machine != elfMachines[arch] || (f.ByteOrder == binary.BigEndian) != (arch == "s390x") {
		return fmt.Errorf("it is built for %v, but the engine runs on %s", f.Machine, arch)
	}
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			return errors.New("it is dynamically linked, and a container may lack its libraries")
		}
	}
	return nil
}
