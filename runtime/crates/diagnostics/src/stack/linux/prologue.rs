//! Reads the size of a stack frame from the machine code at the start of a function.

/// How much stack an x86-64 function takes at least, judged by the code that follows `mov rbp, rsp`.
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
