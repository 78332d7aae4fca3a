use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::*;

/// The client that `header` names, and what is left to read, when it arrives in random pieces.
async fn receive(header: &[u8], seed: u64) -> io::Result<(Option<SocketAddr>, String)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut proxy = TcpStream::connect(listener.local_addr()?).await?;
    proxy.set_nodelay(true)?;
    let (mut stream, _) = listener.accept().await?;
    let bytes = [header, b"payload"].concat();
    tokio::spawn(async move {
        for piece in bytes.chunks(fastrand::Rng::with_seed(seed).usize(1..80)) {
            proxy.write_all(piece).await?;
            tokio::task::yield_now().await;
        }
        io::Result::Ok(())
    });
    let client = read_client(&mut stream).await?;
    let mut rest = String::new();
    stream.read_to_string(&mut rest).await?;
    Ok((client, rest))
}

#[tokio::test]
async fn only_the_header_is_consumed_however_it_is_split() {
    let v2 = |rest: &[u8]| [b"\r\n\r\n\0\r\nQUIT\n", rest].concat();
    let addresses = [192, 0, 2, 1, 10, 0, 0, 1, 0x10, 0, 0, 80];
    let padding = [&[4, 2, 0][..], &[0; 512]].concat();
    for (header, want) in [
        (
            b"PROXY TCP4 192.0.2.1 10.0.0.1 4096 80\r\n".to_vec(),
            Some("192.0.2.1:4096"),
        ),
        (
            b"PROXY TCP6 2001:db8::1 ::1 7 80\r\n".to_vec(),
            Some("[2001:db8::1]:7"),
        ),
        (
            b"PROXY TCP6 ::ffff:192.0.2.1 ::1 7 80\r\n".to_vec(),
            Some("192.0.2.1:7"),
        ),
        (b"PROXY UNKNOWN\r\n".to_vec(), None),
        (
            v2(&[&[0x21, 0x11, 0, 12][..], &addresses].concat()),
            Some("192.0.2.1:4096"),
        ),
        (
            v2(&[&[0x21, 0x11, 2, 15][..], &addresses, &padding].concat()),
            Some("192.0.2.1:4096"),
        ),
        (v2(&[0x20, 0, 0, 0]), None),
    ] {
        let want = (want.map(|text| text.parse().unwrap()), "payload".to_owned());
        for seed in 0..20 {
            assert_eq!(receive(&header, seed).await.unwrap(), want, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn anything_else_is_refused() {
    let endless = [&b"PROXY TCP4 "[..], &[b'1'; 200]].concat();
    for header in [
        &b"GET / HTTP/1.1\r\n"[..],
        b"POST /orders HTTP/1.1\r\n",
        &endless,
    ] {
        let error = receive(header, 0).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }
}
