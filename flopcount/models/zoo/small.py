"""Small models for MNIST digits and depth images."""

from flopcount.core.errors import InputError
from flopcount.models.spec import (
    FLATTEN,
    RELU,
    Conv,
    ConvTranspose,
    Dense,
    Latent,
    Layer,
    Model,
    Reshape,
)

_LATENTS = 16
_ENCODER = (
    Layer("encode1", (Conv(32, 3, stride=2, bias=True), RELU)),
    Layer("encode2", (Conv(64, 3, stride=2, bias=True), RELU)),
    Layer("encode3", (FLATTEN, Dense(256), RELU)),
)


def mlp(image_size: int = 28, channels: int = 1, classes: int = 10) -> Model:
    layers = (
        Layer("dense1", (FLATTEN, Dense(512), RELU)),
        Layer("dense2", (Dense(256), RELU)),
        Layer("head", (Dense(classes),)),
    )
    return Model("mlp", (image_size, image_size, channels), layers)


def vae(image_size: int = 28, channels: int = 1) -> Model:
    """A convolutional variational autoencoder (Kingma and Welling, arXiv 1312.6114)."""
    if image_size % 4:
        raise InputError(f"vae needs an image size divisible by 4, not {image_size}")
    side = image_size // 4
    layers = (
        *_ENCODER,
        Layer("latent", (Dense(2 * _LATENTS), Latent())),
        Layer("decode1", (Dense(side * side * 64), RELU, Reshape((side, side, 64)))),
        Layer("decode2", (ConvTranspose(32, 4, stride=2), RELU)),
        Layer("head", (ConvTranspose(channels, 4, stride=2),)),
    )
    return Model("vae", (image_size, image_size, channels), layers, "autoencode", "adamw")


def vae_classifier(image_size: int = 28, channels: int = 1, classes: int = 10) -> Model:
    """The autoencoder's encoder under a head that classifies."""
    layers = (*_ENCODER, Layer("head", (Dense(classes),)))
    return Model("vae_classifier", (image_size, image_size, channels), layers, optimizer="adamw")
