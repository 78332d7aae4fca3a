//! actix-web with no middleware.

use std::time::Duration;

use actix_web::{App, HttpResponse, HttpServer, web};

#[actix_web::main]
async fn main() -> std::io::Result<()> {
    let json = || async { HttpResponse::Ok().json(peers::GREETING) };
    HttpServer::new(move || App::new().route("/json", web::get().to(json)))
        .workers(peers::threads())
        .backlog(peers::BACKLOG)
        .tcp_nodelay(true)
        .keep_alive(Duration::from_secs(120))
        .bind(peers::address())?
        .run()
        .await
}
