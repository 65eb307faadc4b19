//! Records as blobs, with ETags for compare-and-swap.

use async_trait::async_trait;
use azure_core::http::RequestContent;
use azure_storage_blob::{
    BlobContainerClient, BlobContainerClientOptions,
    models::{BlobClientDeleteOptions, BlobClientUploadOptions, BlobContainerClientListBlobsOptions},
};
use futures::TryStreamExt;

use super::{Connection, Failure, account::child, timed};
use crate::ports::{Etag, Store, StoreError, StoreResult};

const CONTAINER: &str = "vm-janitor";

pub struct Blobs {
    reader: BlobContainerClient,
    writer: BlobContainerClient,
}

impl Blobs {
    pub fn new(connection: &Connection) -> StoreResult<Self> {
        let client = |repeatable| {
            let options =
                BlobContainerClientOptions { client_options: connection.options(repeatable), ..Default::default() };
            BlobContainerClient::new(
                child(&connection.account.blobs, CONTAINER),
                connection.credential.clone(),
                Some(options),
            )
            .map_err(Failure::from)
        };
        Ok(Self { reader: client(true)?, writer: client(false)? })
    }

    async fn upload(&self, key: &str, value: &[u8], expected: Option<&Etag>) -> Result<Option<Etag>, Failure> {
        let options = BlobClientUploadOptions {
            if_match: expected.map(|etag| etag.0.as_str().into()),
            if_none_match: expected.is_none().then(|| "*".into()),
            ..Default::default()
        };
        let uploaded =
            timed(self.writer.blob_client(key).upload(RequestContent::from(value.to_vec()), Some(options))).await?;
        Ok(uploaded.etag.map(|etag| Etag(etag.to_string())))
    }
}

fn tagged(etag: Option<Etag>) -> StoreResult<Etag> {
    etag.ok_or_else(|| StoreError::Unavailable("Azure Storage gave no ETag".into()))
}

#[async_trait]
impl Store for Blobs {
    async fn get(&self, key: &str) -> StoreResult<Option<(Vec<u8>, Etag)>> {
        let download = async {
            let blob = self.reader.blob_client(key).download(None).await?;
            Ok((blob.body.collect().await?, blob.properties.etag))
        };
        match timed(download).await {
            Ok((bytes, etag)) => Ok(Some((bytes.into(), tagged(etag.map(|etag| Etag(etag.to_string())))?))),
            Err(Failure::Status(404, _)) => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }

    async fn put(&self, key: &str, value: Vec<u8>, expected: Option<&Etag>) -> StoreResult<Etag> {
        let mut uploaded = self.upload(key, &value, expected).await;
        if matches!(&uploaded, Err(Failure::Status(404, code)) if code == "ContainerNotFound") {
            uploaded = match timed(self.reader.create(None)).await {
                Ok(_) | Err(Failure::Status(409, _)) => self.upload(key, &value, expected).await,
                Err(failure) => Err(failure),
            };
        }
        match uploaded {
            Ok(etag) => tagged(etag),
            Err(Failure::Status(status, code))
                if status == 412 || matches!(code.as_str(), "BlobAlreadyExists" | "BlobNotFound") =>
            {
                Err(StoreError::Conflict(key.to_owned()))
            }
            Err(failure) => Err(failure.into()),
        }
    }

    async fn delete(&self, key: &str, expected: Option<&Etag>) -> StoreResult<()> {
        let options =
            BlobClientDeleteOptions { if_match: expected.map(|etag| etag.0.as_str().into()), ..Default::default() };
        match timed(self.reader.blob_client(key).delete(Some(options))).await {
            Ok(_) | Err(Failure::Status(404, _)) => Ok(()),
            Err(Failure::Status(412, _)) if self.get(key).await?.is_none() => Ok(()),
            Err(Failure::Status(412, _)) => Err(StoreError::Conflict(key.to_owned())),
            Err(failure) => Err(failure.into()),
        }
    }

    async fn list(&self, prefix: &str, after: &str, limit: usize) -> StoreResult<Vec<String>> {
        let options = BlobContainerClientListBlobsOptions {
            prefix: Some(prefix.to_owned()),
            start_from: Some(after.to_owned()).filter(|after| after.as_str() > prefix),
            maxresults: Some(limit.saturating_add(1).clamp(100, 5000) as i32),
            ..Default::default()
        };
        let mut blobs = self.reader.list_blobs(Some(options)).map_err(Failure::from)?;
        let mut keys = Vec::new();
        while keys.len() < limit {
            match timed(blobs.try_next()).await {
                // `startFrom` includes its own name, and the emulator ignores it.
                Ok(Some(blob)) => keys.extend(blob.name.filter(|name| name.as_str() > after)),
                Ok(None) | Err(Failure::Status(404, _)) => break,
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(keys)
    }
}
