from dataclasses import dataclass, field


@dataclass(kw_only=True)
class Request:
    """The request that a hook is serving. In a test, set only what matters."""

    user: str = ""
    user_uid: str = ""
    groups: list[str] = field(default_factory=list)
    extra: dict[str, list[str]] = field(default_factory=dict)
    verb: str = ""
    """The verb that was authorized, such as `patch`."""
    operation: str = "CREATE"
    """`CREATE`, `UPDATE`, `DELETE`, or `CONNECT` in a subresource's handler."""
    group: str = ""
    version: str = ""
    plural: str = ""
    kind: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    dry_run: bool = False
    time: str = ""
    """When the request arrived, in RFC 3339."""
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        """Sends the client a warning, whether or not the request succeeds."""
        self.warnings.append(message)
