//! The symbolizer stays within the memory that the process has to spare.

use super::*;

const REMEDY: &str = "raise the memory limit";

/// Names the calling thread's stack with `allowance` bytes, and appends any error.
#[inline(never)]
fn named_with(allowance: usize) -> String {
    let name = backtrace(|stack| {
        let mut names = Names::default();
        let outcome = name(&stack.0.iter().copied().collect(), allowance, &mut names);
        let lines = Vec::from_iter(names.of(&stack).iter().map(Frame::to_string));
        format!("{}\n{outcome:?}", lines.join("\n"))
    });
    black_box(name)()
}

#[test]
fn less_memory_costs_the_lines_first_and_then_the_names() {
    let mut seen = Vec::new();
    for allowance in (0..1 << 30).step_by(512 << 10) {
        let text = named_with(allowance);
        let has_line = text.contains("::named_with (bosun/");
        seen.push((text.contains("::named_with"), has_line));
        if !text.contains(REMEDY) {
            break;
        }
    }
    seen.dedup();
    assert_eq!(seen, [(false, false), (true, false), (true, true)]);
}

#[test]
fn a_process_at_its_memory_limit_says_why_its_frames_have_no_names() {
    let text = Stacks::new(1 << 20).backtrace()();
    assert!(text.contains(REMEDY) && !text.contains(".rs:"), "{text}");
    let text = Stacks::new(usize::MAX).backtrace()();
    assert!(
        !text.contains(REMEDY) && text.contains("tests/memory.rs:"),
        "{text}"
    );
}
