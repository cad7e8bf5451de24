"""A very small member of every family."""

from dataclasses import replace

from flopcount.models.zoo import decoder, densenet, resnet, small, vgg, vit


def _first_layers(model, count):
    return replace(model, layers=(*model.layers[:count], model.layers[-1]))


_VGG = vgg.vgg("vgg11_bn", image_size=8, classes=5)

MODELS = {
    "densenet-bc": densenet.densenet_bc(10, 2, image_size=8, classes=5),
    "densenet": densenet.densenet_plain(7, 2, image_size=8, classes=5),
    "densenet121": _first_layers(densenet.densenet_imagenet("densenet121", 18, classes=5), 2),
    "resnet": _first_layers(resnet.resnet("resnet18", 30, classes=5), 4),
    "resnext": _first_layers(resnet.resnet("resnext50_32x4d", 16, classes=5), 3),
    "wrn": resnet.wide_resnet(10, 1, image_size=8, classes=5),
    "vgg": replace(_VGG, layers=(*_VGG.layers[:2], *_VGG.layers[-3:])),
    "vit": vit.vit("vit", vit.VitShape(2, 16, 2, 24, 4), image_size=8, classes=5),
    "mlp": small.mlp(image_size=4),
    "vae": small.vae(image_size=8),
    "gpt2": decoder.decoder("gpt2", decoder.gpt2_shape(2, 16, 2, vocab=31), seq_len=6),
    "llama": decoder.decoder("llama", decoder.DecoderShape(2, 16, 4, 24, 31, 6, 2, head_dim=6)),
}
