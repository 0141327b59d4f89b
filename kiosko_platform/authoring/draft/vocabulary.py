"""What names say about a column. They only ever steer a proposal, which its owner then reviews."""

import re
import unicodedata

_PERSON = (
    "customer|cust|client|user|member|employee|staff|person|people|patient|student|contact|buyer|guest|subscriber"
    "|salesperson|rep|agent|assignee|cashier|driver|manager|owner|author|recipient|passenger|kunde|kunden"
    "|rider|renter|traveller|traveler|participant|resident|courier|nurse|player|candidate"
    "|borrower|applicant|attendee|visitor|donor|volunteer|cardholder|beneficiary|guardian|doctor|teacher"
    "|cliente|usuario|empleado|persona|paciente|estudiante|alumno|contacto|comprador|socio|afiliado|vendedor|cajero"
    "|conductor|titular|destinatario|huesped|funcionario|pessoa|aluno|contato|motorista|hospede"
)


def _any_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|_)(?:{words})s?(?:_|\d|$)")


def _last_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|_)(?:{words})$")


ID = _last_word(f"id|key|no|nr|num|number|code|ref|sku|uuid|guid|(?:{_PERSON}|order|product|store|item)id")
LINE = _any_word("line|position|seq|sequence")
DAY = _any_word("date|day|dt|fecha|datum")
LABEL = _any_word(
    "zip|zipcode|postal|postcode|plz|code|sku|ean|upc|gtin|isbn|barcode|version|iban|ssn|passport"
    "|phone|telephone|tel|mobile|fax|telefon[oe]|celular|movil|cedula|dni|cpf|cep|(?:account|card)_(?:no|number)"
)
MONEY = _any_word(
    "price|amount|cost|total|subtotal|revenue|fee|tax|discount|balance|salary|precio|importe|preis|betrag"
)
COUNT = _any_word("quantity|qty|count|unit|cantidad|menge")
SIGNED = _any_word(
    "balance|delta|change|diff|difference|profit|margin|net|adjustment|offset|growth|temp|temperature"
    "|lat|latitude|lon|lng|longitude|x|y|z"
)
FLAG = re.compile(r"^(?:is|has|can)_|(?:^|_)(?:flag|active|enabled|deleted)$")
SEQUENCE = _any_word("updated|modified|changed|last_update|version|revision|lsn|scn|actualizado|actualizacion")
OPERATION = _last_word("op|operation|change_type|change_kind|cdc_action")
DELETED = _last_word("deleted")
REMARK = _any_word("note|comment|remark|reason|middle")
CATEGORY = _last_word("status|method|channel|type|kind|category|tier|priority|currency|level|stage|mode|size|estado")
RANGES = {_last_word("lat|latitude"): 90, _last_word("lon|lng|longitude"): 180}

PEOPLE = _any_word(_PERSON)
_NAME = "name|nombre|nome"
_OF = "(?:_(?:de|del|do|da))?_"
PERSON = _last_word(
    rf"(?:{_PERSON})(?:_?(?:id|key|no|number|code|{_NAME}))?|(?:created|updated|approved|sold)_by"
    rf"|(?:billing|bill_to|shipping|ship_to|delivery|card_?holder|holder|payer|sender|receiver)_?name|name_on_card"
    rf"|(?:id|{_NAME})(?:{_PERSON})"
)
PERSONAL = _any_word(
    "e_?mail|mail|phone|telephone|tel|mobile|cell_?phone|msisdn|whatsapp|fax"
    "|(?:first|last|full|given|family|middle|maiden|nick|sur|fore)_?name"
    "|birth|birth_?date|birthday|born|dob|ssn|social_security|passport|national_id|tax_id|iban|(?:account|card)_(?:no|number)"
    "|(?:loyalty|member|membership|club)_(?:card|id|no|number)|(?:pickup|dropoff|home|delivery)_(?:lat|lon|lng)(?:g?itude)?"
    "|wage|(?:gross|net)_pay|ip|password|passcode|pin|cvv|cvc|salary|gender|sex|ethnicity|religion|diagnosis"
    "|(?:home|billing|shipping|delivery)_(?:address|street|zip|postcode)"
    # Spanish and Portuguese.
    f"|correo|telefon[oe]|tlf|fone|cel|celular|movil|telemovel|apellido|sobrenome|apelido|(?:{_NAME})_completo"
    "|primer_nombre|segundo_nombre|primeiro_nome|nacimiento|nascimento|(?:fecha|fec|f|data|dt)_?nas?c|cumpleanos"
    f"|aniversario|cedula|dni|nie|nif|rut|curp|rfc|cuil|cpf|rg|pasaporte|passaporte|identificacion|identidad|identidade"
    f"|(?:numero|num|nro|no){_OF}(?:documento|tarjeta|cartao|cuenta|conta)|contrasena|senha|salario|sueldo|sexo|domicilio"
    f"|(?:direccion|endereco){_OF}(?:envio|entrega|facturacion|cobranca)"
    "|vorname|nachname"
)
# A shop has these too.
PERSONAL_AMONG_PEOPLE = re.compile(
    rf"^(?:(?:{_NAME})s?|documento|cc)$|(?:^|_)(?:address|street|zip|zipcode|postal|postcode|city|age|lat|latitude|lon|lng"
    r"|longitude|direccion|calle|barrio|ciudad|edad|genero|endereco|rua|bairro|cidade|idade|cep)(?:_|\d|$)"
)
# `mobile_orders` and `email_count` are about something personal, and hold nothing personal.
ABOUT_PERSONAL = re.compile(f"{COUNT.pattern}|_(?:orders|sales|clicks|sent|ventas|vendas)$")
# What a long number can name besides a person.
THING = _any_word(
    "ticket|tiquete|boleta|receipt|recibo|order|orden|pedido|invoice|factura|fatura|nota|folio|consecutivo|sale|venta|venda"
    "|transaction|txn|transaccion|transacao|payment|pago|pagamento|shipment|tracking|guia|line|row|event|session|batch|lot"
    "|lote|serial|sku|ean\\d*|upc|gtin|isbn|barcode|barra|plu|product|producto|produto|item|article|articulo|variant|stock"
    "|store|tienda|loja|time|timestamp|ts|epoch|at|date|fecha|data|byte|size|valor|monto|saldo|costo|preco|custo|population"
)
# Words that head columns, and that no person is called by.
HEADING = _any_word(
    f"{_NAME}|title|description|text|label|value|group|team|department|role|job|company|brand|model|colou?r|country|state"
    "|region|province|county|town|area|zone|location|place|language|source|owner|tag|url|website|first|last|field|column"
    "|descripcion|descricao|titulo|pais|departamento|provincia|municipio|zona|marca|modelo|categoria|grupo|empresa|cargo"
    "|codigo|sucursal|proveedor|fornecedor|regiao|cor|unidad|unidade|supplier|vendor|shop|branch|subject|question|answer"
)


def snake_case(header: str) -> str:
    """Accents go from Latin letters, and other scripts stay."""
    plain = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", header))
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", unicodedata.normalize("NFC", plain))
    return "_".join("".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in spaced.casefold()).split())


def is_a_heading(cell: str) -> bool:
    name = snake_case(cell)
    known = (HEADING, ID, DAY, LABEL, MONEY, COUNT, REMARK, CATEGORY, PEOPLE, PERSONAL, THING)
    # `Calle` and `City` are headings, but `Calle Mayor` and `Kansas City` are values.
    return any(words.search(name) for words in known) or bool(PERSONAL_AMONG_PEOPLE.fullmatch(name))


def subject_of(table: str) -> str:
    """What one row of a table is: `order` for raw_orders."""
    bare = re.sub(r"^(?:raw|stg|dim|fact|fct)_", "", snake_case(table))
    return re.sub(r"(?<=ss)es$|(?<=us)es$|(?<=x)es$|(?<![su])s$", "", re.sub("ies$", "y", bare))
