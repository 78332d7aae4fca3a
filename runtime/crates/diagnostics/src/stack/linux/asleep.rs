//! Unwinds a thread that is asleep in the kernel, from outside and without waking it.
//!
//! `/proc` gives the thread's stack pointer and program counter, and no other register. Those two
//! are enough for most frames. Where a frame needs the frame pointer or the link register, the
//! stack is searched for a frame record from which the unwind tables lead to the thread's start.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::{fs, io};

use bosun_engine::os::stack::Stack;
use bosun_engine::os::thread::Tid;
use gimli::{
    AArch64, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Register, RegisterRule, UnwindContext,
    UnwindSection, Vendor, X86_64,
};

use super::MAX_FRAMES;
use super::image::{Elf, Image};
use super::mapping::{Mapping, Memory};
use super::prologue::least_frame_size;

const IS_X86: bool = cfg!(target_arch = "x86_64");
const IS_ARM: bool = cfg!(target_arch = "aarch64");
/// The whole of a stack of the default size.
const MAX_STACK_BYTES: usize = 2 << 20;
const WORD: usize = size_of::<usize>();
const SP: Register = if IS_ARM { AArch64::SP } else { X86_64::RSP };
const FP: Register = if IS_ARM { AArch64::X29 } else { X86_64::RBP };
/// Pointer authentication signs a return address in its upper bits.
const ADDRESS_BITS: usize = usize::MAX >> if IS_ARM { 16 } else { 0 };

/// `None` if the thread is running, or ran while its stack was being copied.
pub(super) fn unwind(tid: Tid) -> io::Result<Option<Stack>> {
    let read = |file| {
        let path = format!("/proc/self/task/{tid}/{file}");
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{path}: {error}"));
        fs::read_to_string(&path).map_err(named)
    };
    let Some(seen) = Registers::parse(&read("syscall")?) else {
        return Ok(None);
    };
    let memory = Memory::open()?;
    let mut mappings = Mapping::all(|one| one.is_code || one.range.contains(&seen.sp))?;
    let stack = mappings.iter().find(|one| one.range.contains(&seen.sp));
    let stack = stack.ok_or(io::ErrorKind::NotFound)?.range.clone();
    mappings.retain(|one| one.is_code);

    // The scheduler's counts tell whether the thread has run and come back to the same place.
    let state = || io::Result::Ok((read("schedstat").ok(), read("syscall")?));
    let before = state()?;
    let Some(first) = Registers::parse(&before.1).filter(|now| stack.contains(&now.sp)) else {
        return Ok(None);
    };
    let bytes = memory.copy(first.sp..stack.end.min(first.sp + MAX_STACK_BYTES))?;
    if state()? != before {
        return Ok(None);
    }
    let unwinder = Unwinder {
        memory,
        base: first.sp,
        bytes,
        code: Vec::from_iter(mappings.into_iter().map(|one| (one, OnceCell::new()))),
        rules: RefCell::default(),
    };
    Ok(Some(unwinder.run(first)))
}

#[derive(Clone, Copy)]
struct Registers {
    /// One past an address of the current instruction, as in a [`Stack`].
    pc: usize,
    sp: usize,
    fp: Option<usize>,
}

impl Registers {
    /// A thread's `syscall` file ends with the stack pointer and the program counter, or says
    /// `running`.
    fn parse(syscall: &str) -> Option<Self> {
        let mut fields = syscall.split_ascii_whitespace().rev();
        let mut next = || usize::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
        let (pc, sp, fp) = (next()? + 1, next()?, None);
        Some(Self { pc, sp, fp })
    }
}

/// A row of the unwind tables. Offsets count from the canonical frame address (CFA).
#[derive(Clone, Copy)]
struct Rule {
    cfa: (Register, isize),
    saved_fp: Option<isize>,
    return_address: ReturnAddress,
    /// The address of the instruction after the one that sets the function's frame pointer.
    prologue: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum ReturnAddress {
    Saved(isize),
    InRegister,
    /// The thread started here.
    None,
}

struct Unwinder {
    memory: Memory,
    /// The address of the first of the stack's `bytes`.
    base: usize,
    bytes: Vec<u8>,
    code: Vec<(Mapping, OnceCell<Option<Image>>)>,
    rules: RefCell<HashMap<usize, Option<Rule>>>,
}

/// A frame and its callers, and whether the callers reach the thread's start.
struct Walk {
    frames: Vec<Registers>,
    is_complete: bool,
}

impl Unwinder {
    fn run(&self, first: Registers) -> Stack {
        let mut known = self.walk(first);
        let last = *known.frames.last().unwrap_or(&first);
        if !known.is_complete && last.fp.is_none() {
            let rest = self.search(last).unwrap_or_default();
            known.frames.extend(rest);
        }
        let callers = known.frames.iter().skip(1).map(|frame| frame.pc);
        let all = [first.pc].into_iter().chain(callers);
        Stack(all.take(MAX_FRAMES).collect())
    }

    fn walk(&self, first: Registers) -> Walk {
        let (mut frames, mut next) = (Vec::new(), Some(first));
        while let Some(frame) = next
            && let Some(rule) = self.rule(frame.pc)
        {
            frames.push(frame);
            if rule.return_address == ReturnAddress::None || frames.len() == MAX_FRAMES {
                let is_complete = true;
                return Walk {
                    frames,
                    is_complete,
                };
            }
            next = self.caller(frame, rule);
        }
        Walk {
            frames,
            is_complete: false,
        }
    }

    fn caller(&self, frame: Registers, rule: Rule) -> Option<Registers> {
        let base = match rule.cfa.0 {
            SP => frame.sp,
            FP => frame.fp?,
            _ => return None,
        };
        let cfa = base.checked_add_signed(rule.cfa.1)?;
        let saved = |offset| self.word(cfa.checked_add_signed(offset)?);
        let ReturnAddress::Saved(offset) = rule.return_address else {
            return None;
        };
        (cfa > frame.sp).then_some(Registers {
            pc: saved(offset)? & ADDRESS_BITS,
            sp: cfa,
            fp: rule.saved_fp.map_or(frame.fp, saved),
        })
    }

    /// The callers of a frame that needs a register which is not known.
    fn search(&self, frame: Registers) -> Option<Vec<Registers>> {
        let rule = self.rule(frame.pc)?;
        // A frame's unused bytes hold the records of earlier calls, so the search skips the frame.
        let prologue = rule.prologue.filter(|_| IS_X86).and_then(|start| {
            let end = (frame.pc - 1).clamp(start, start + 128);
            self.memory.copy(start..end).ok()
        });
        let lowest = frame.sp + prologue.map_or(0, |code| least_frame_size(&code));
        let caller = |record: usize| match rule.return_address {
            // The first record belongs to the caller, so the caller's frame is lost.
            ReturnAddress::InRegister => {
                let fp = self.word(record).filter(|fp| *fp > record)?;
                Some(Registers {
                    pc: self.word(record + WORD)? & ADDRESS_BITS,
                    sp: fp,
                    fp: Some(fp),
                })
            }
            _ if rule.cfa.0 == FP => {
                let fp = Some(record);
                self.caller(Registers { fp, ..frame }, rule)
            }
            _ => None,
        };
        let records = (lowest..self.base + self.bytes.len()).step_by(WORD);
        let mut longest = Vec::new();
        for walk in records.filter_map(caller).map(|first| self.walk(first)) {
            // Any address in the thread's first function would pass for a complete walk of one frame.
            if walk.is_complete && walk.frames.len() > longest.len().min(1) {
                return Some(walk.frames);
            }
            if walk.frames.len() > longest.len() {
                longest = walk.frames;
            }
        }
        Some(longest)
    }

    fn word(&self, address: usize) -> Option<usize> {
        let bytes = self.bytes.get(address.checked_sub(self.base)?..)?;
        bytes.first_chunk().copied().map(usize::from_ne_bytes)
    }

    fn rule(&self, pc: usize) -> Option<Rule> {
        let at = pc.checked_sub(1)?;
        let (mapping, image) = self.code.iter().find(|(one, _)| one.range.contains(&at))?;
        let open = || Image::open(mapping.file()?);
        let image = image.get_or_init(open).as_ref()?;
        let mut rules = self.rules.borrow_mut();
        *rules
            .entry(at)
            .or_insert_with(|| read_rule(&image.parse()?, mapping, at))
    }
}

/// The row of the file's unwind tables that covers the address `in_memory`.
fn read_rule(elf: &Elf<'_>, mapping: &Mapping, in_memory: usize) -> Option<Rule> {
    let address = elf.address_of(mapping.file_offset(in_memory))?;
    let bias = in_memory.wrapping_sub(address as usize);
    let [index, frames] = [".eh_frame_hdr", ".eh_frame"].map(|name| elf.section(name));
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.0);
    let bases = bases.set_eh_frame(frames.0);
    let index = EhFrameHdr::from(index.1).parse(&bases, WORD as u8).ok()?;
    let mut frames = EhFrame::from(frames.1);
    if IS_ARM {
        frames.set_vendor(Vendor::AArch64);
    }
    let table = index.table()?;
    let entry = table.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset);
    let (entry, mut context) = (entry.ok()?, UnwindContext::new());
    let mut rows = entry.rows(&frames, &bases, &mut context).ok()?;
    let mut prologue = None;
    loop {
        let row = rows.next_row().ok()??;
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else {
            return None;
        };
        if register == FP {
            prologue.get_or_insert((row.start_address() as usize).wrapping_add(bias));
        }
        if row.contains(address) {
            return Some(Rule {
                cfa: (register, offset as isize),
                saved_fp: match row.register(FP) {
                    Some(RegisterRule::Offset(offset)) => Some(offset as isize),
                    _ => None,
                },
                return_address: match row.register(entry.cie().return_address_register()) {
                    Some(RegisterRule::Offset(offset)) => ReturnAddress::Saved(offset as isize),
                    Some(RegisterRule::Undefined) => ReturnAddress::None,
                    _ => ReturnAddress::InRegister,
                },
                prologue,
            });
        }
    }
}
