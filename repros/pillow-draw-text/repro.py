from PIL import Image, ImageDraw, ImageFont

font = ImageFont.load_default(size=20)


def step() -> bool:
    image = Image.new("L", (200, 40))
    for left in range(100):
        ImageDraw.Draw(image).text((left, 4), "leak", fill=255, font=font)
    return image.getbbox() is not None
