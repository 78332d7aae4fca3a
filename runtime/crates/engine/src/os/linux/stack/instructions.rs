//! The little that stacks need to know of machine code.

use super::image::Memory;

pub(super) const IS_X86: bool = cfg!(target_arch = "x86_64");
pub(super) const IS_ARM: bool = cfg!(target_arch = "aarch64");

/// The function that the instruction before a return address calls, if the instruction says.
pub(super) fn call_target(memory: &Memory, after: usize) -> Option<usize> {
    let code = memory.copy(after.checked_sub(6)?..after).ok()?;
    let (opcode, word) = code.split_last_chunk()?;
    let word = i32::from_le_bytes(*word);
    let relative = |distance: i32| after.checked_add_signed(distance as isize);
    match opcode {
        // call rel32
        [_, 0xe8] if IS_X86 => relative(word),
        // call [rip + rel32], through the global offset table
        [0xff, 0x15] if IS_X86 => {
            let entry = relative(word)?;
            let target = memory.copy(entry..entry + size_of::<usize>()).ok()?;
            target.try_into().ok().map(usize::from_ne_bytes)
        }
        // bl imm26
        _ if IS_ARM && word as u32 >> 26 == 0b10_0101 => relative((word << 6 >> 4) - 4),
        _ => None,
    }
}

/// How much stack an x86-64 function takes at least, by the code that follows `mov rbp, rsp`.
pub(super) fn least_frame_size(mut code: &[u8]) -> usize {
    let mut size = 0;
    loop {
        let (taken, rest) = match code {
            // push r12 to r15, rax or rbx
            [0x41, 0x54..=0x57, rest @ ..] | [0x50 | 0x53, rest @ ..] => (8, rest),
            // sub rsp, imm8 or imm32
            [0x48, 0x83, 0xec, bytes @ ..0x80, rest @ ..] => (usize::from(*bytes), rest),
            [0x48, 0x81, 0xec, a, b, c, 0, rest @ ..] => {
                (u32::from_le_bytes([*a, *b, *c, 0]) as usize, rest)
            }
            // and rsp, imm8; and a stack probe, mov qword [rsp], 0
            [0x48, 0x83, 0xe4, _, rest @ ..] | [0x48, 0xc7, 0x04, 0x24, 0, 0, 0, 0, rest @ ..] => {
                (0, rest)
            }
            _ => return size,
        };
        (size, code) = (size + taken, rest);
    }
}
