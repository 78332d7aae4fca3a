use super::*;

#[test]
fn a_stuck_output_drops_whole_lines_and_accounts_for_each() {
    let (pipe, output) = io::pipe().unwrap();
    let writer = Writer::start(output, |count, out| writeln!(out, "{count}").unwrap()).unwrap();
    let line = format!("{}\n", "x".repeat(999));
    for _ in 0..10_000 {
        writer.write(|out| out.extend(line.as_bytes()));
    }
    writer.flush(Duration::from_millis(1)); // Gives up: nobody reads yet.
    let dropped = writer.dropped();
    assert!((5_000..6_000).contains(&dropped), "{dropped}");

    drop(writer);
    let text = io::read_to_string(pipe).unwrap();
    let (kept, notices): (Vec<_>, Vec<_>) = text.lines().partition(|l| *l == line.trim_end());
    assert_eq!(kept.len() as u64, 10_000 - dropped);
    let noticed: u64 = notices.iter().map(|n| n.parse::<u64>().unwrap()).sum();
    assert_eq!(noticed, dropped);
}

#[test]
fn a_closed_output_counts_its_lines_as_dropped() {
    let (_, output) = io::pipe().unwrap();
    let writer = Writer::start(output, |_, _| ()).unwrap();
    writer.write(|out| out.extend(b"lost\n"));
    writer.flush(Duration::from_secs(60));
    assert_eq!(writer.dropped(), 1);
}

/// Takes a byte at a time, and fails once at a `!`.
struct Faltering(io::PipeWriter);

impl Write for Faltering {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match bytes[0] {
            b'!' => Err(io::ErrorKind::StorageFull.into()),
            byte => self.0.write(&[byte]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_line_that_the_output_cut_is_counted_and_spoils_no_other() {
    let (pipe, output) = io::pipe().unwrap();
    let notice = |count, out: &mut Vec<u8>| writeln!(out, "{count} dropped").unwrap();
    let writer = Writer::start(Faltering(output), notice).unwrap();
    for line in ["cut!\n", "whole\n"] {
        writer.write(|out| out.extend(line.as_bytes()));
        assert!(writer.flush(Duration::from_secs(60)));
    }
    drop(writer);
    assert_eq!(io::read_to_string(pipe).unwrap(), "cut\n1 dropped\nwhole\n");
}

#[test]
fn lines_that_the_exit_cannot_wait_for_are_counted() {
    let (pipe, output) = io::pipe().unwrap();
    let writer = Writer::start(output, |count, out| writeln!(out, "{count}").unwrap()).unwrap();
    let line = format!("{}\n", "x".repeat(999));
    for _ in 0..2000 {
        writer.write(|out| out.extend(line.as_bytes()));
    }
    assert!(!writer.flush(Duration::from_millis(1)));
    let is_dropping = Arc::clone(&writer.is_dropping);
    let exit = std::thread::spawn(move || writer.drop_queued(Duration::from_secs(60)));
    while !is_dropping.load(Relaxed) {
        std::thread::yield_now();
    }
    let text = io::read_to_string(pipe).unwrap();
    exit.join().unwrap();
    let (kept, notices): (Vec<_>, Vec<_>) = text.lines().partition(|l| *l == line.trim_end());
    let noticed: usize = notices.iter().map(|n| n.parse::<usize>().unwrap()).sum();
    assert!(noticed > 0 && kept.len() + noticed == 2000, "{noticed}");
}
