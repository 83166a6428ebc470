//! The ciphers of kube-apiserver's providers. Each writes its nonce, and then the ciphertext.

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockDecryptMut, BlockEncryptMut, KeyIvInit};
use crypto_secretbox::XSalsa20Poly1305;
use crypto_secretbox::aead::{Aead, KeyInit};
use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};

pub enum Cipher {
    /// The store key is the associated data, so a value cannot be moved to another object.
    AesGcm(Box<LessSafeKey>),
    AesCbc(Vec<u8>),
    Secretbox(XSalsa20Poly1305),
}

fn random<const N: usize>() -> Option<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).ok().map(|()| bytes)
}

/// Runs `$work` with `$Aes` as the cipher that suits the secret's length.
macro_rules! with_aes {
    ($secret:expr, $Aes:ident => $work:expr) => {
        match $secret.len() {
            16 => {
                type $Aes = aes::Aes128;
                $work
            }
            24 => {
                type $Aes = aes::Aes192;
                $work
            }
            _ => {
                type $Aes = aes::Aes256;
                $work
            }
        }
    };
}

impl Cipher {
    pub fn aes_gcm(secret: &[u8]) -> Result<Self, &'static str> {
        let key = UnboundKey::new(if secret.len() == 16 { &AES_128_GCM } else { &AES_256_GCM }, secret);
        key.map(|key| Self::AesGcm(LessSafeKey::new(key).into())).map_err(|_| "16 or 32")
    }

    pub fn aes_cbc(secret: &[u8]) -> Result<Self, &'static str> {
        [16, 24, 32].contains(&secret.len()).then(|| Self::AesCbc(secret.into())).ok_or("16, 24 or 32")
    }

    pub fn secretbox(secret: &[u8]) -> Result<Self, &'static str> {
        XSalsa20Poly1305::new_from_slice(secret).map(Self::Secretbox).map_err(|_| "32")
    }

    pub fn seal(&self, store_key: &str, value: &[u8]) -> Option<Vec<u8>> {
        Some(match self {
            Self::AesGcm(key) => {
                let nonce = random::<NONCE_LEN>()?;
                let mut sealed = value.to_vec();
                key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(store_key), &mut sealed)
                    .ok()?;
                [&nonce[..], &sealed].concat()
            }
            Self::AesCbc(secret) => {
                let nonce = random::<16>()?;
                let sealed = with_aes!(secret, Aes => {
                    cbc::Encryptor::<Aes>::new_from_slices(secret, &nonce).ok()?.encrypt_padded_vec_mut::<Pkcs7>(value)
                });
                [&nonce[..], &sealed].concat()
            }
            Self::Secretbox(key) => {
                let nonce = random::<24>()?;
                [&nonce[..], &key.encrypt(&nonce.into(), value).ok()?].concat()
            }
        })
    }

    pub fn open(&self, store_key: &str, value: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::AesGcm(key) => {
                let (nonce, sealed) = value.split_first_chunk()?;
                let nonce = Nonce::assume_unique_for_key(*nonce);
                key.open_in_place(nonce, Aad::from(store_key), &mut sealed.to_vec()).ok().map(|plain| plain.to_vec())
            }
            Self::AesCbc(secret) => {
                let (nonce, sealed) = value.split_at_checked(16)?;
                let plain = with_aes!(secret, Aes => {
                    cbc::Decryptor::<Aes>::new_from_slices(secret, nonce).ok()?.decrypt_padded_vec_mut::<Pkcs7>(sealed)
                });
                // Nothing authenticates it, and one wrong key in 256 gives a padding that passes.
                plain.ok().filter(|plain| str::from_utf8(plain).is_ok())
            }
            Self::Secretbox(key) => {
                let (nonce, sealed) = value.split_first_chunk::<24>()?;
                key.decrypt(nonce.into(), sealed).ok()
            }
        }
    }
}
