//! HTTPS for the clients that refuse anything else. The key is made anew at each start, and never leaves memory.

use std::{io, net::SocketAddr, sync::Arc};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::net::TcpListener;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
};

pub struct Https {
    listener: TcpListener,
    acceptor: TlsAcceptor,
    pub address: SocketAddr,
    /// As PEM. It is valid for loopback alone, and can sign no other.
    pub certificate: String,
}

impl Https {
    pub async fn bind(port: u16) -> io::Result<Self> {
        let made =
            rcgen::generate_simple_self_signed(["127.0.0.1".into(), "localhost".into()]).map_err(io::Error::other)?;
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key))
            .map_err(io::Error::other)?;
        let listener = TcpListener::bind(("127.0.0.1", port)).await?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            acceptor: Arc::new(config).into(),
            certificate: made.cert.pem(),
        })
    }

    pub async fn serve(self, routes: Router) {
        while let Ok((stream, _)) = self.listener.accept().await {
            let (handshake, service) = (self.acceptor.accept(stream), TowerToHyperService::new(routes.clone()));
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await?);
                http1::Builder::new().serve_connection(stream, service).await.map_err(io::Error::other)
            });
        }
    }
}
