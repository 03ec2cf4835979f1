// The few classes of CANN's graph engine whose results MindSpore reads while it selects kernels.
#include <memory>
#include <string>

namespace ge {
struct AscendString {
  explicit AscendString(const char *text);
  const char *GetString() const;
  std::shared_ptr<std::string> text_;
};
AscendString::AscendString(const char *text) : text_(std::make_shared<std::string>(text ? text : "")) {}
const char *AscendString::GetString() const { return text_ ? text_->c_str() : ""; }

struct Operator {
  Operator(const char *name, const char *type);
  Operator(const std::string &name, const std::string &type);
  Operator(const AscendString &name, const AscendString &type);
  virtual ~Operator() = default;
  std::string GetName() const;
  std::string GetOpType() const;
  unsigned GetName(AscendString &name) const;
  unsigned GetOpType(AscendString &type) const;
  std::shared_ptr<std::pair<std::string, std::string>> names_;
};
Operator::Operator(const std::string &name, const std::string &type) : names_(new std::pair(name, type)) {}
Operator::Operator(const char *name, const char *type) : Operator(std::string(name), std::string(type)) {}
Operator::Operator(const AscendString &name, const AscendString &type) : Operator(name.GetString(), type.GetString()) {}
std::string Operator::GetName() const { return names_ ? names_->first : ""; }
std::string Operator::GetOpType() const { return names_ ? names_->second : ""; }
unsigned Operator::GetName(AscendString &name) const { return name = AscendString(GetName().c_str()), 0; }
unsigned Operator::GetOpType(AscendString &type) const { return type = AscendString(GetOpType().c_str()), 0; }

struct OperatorFactory {
  static Operator CreateOperator(const char *name, const char *type);
  static Operator CreateOperator(const std::string &name, const std::string &type);
  static bool IsExistOp(const char *type);
  static bool IsExistOp(const std::string &type);
};
Operator OperatorFactory::CreateOperator(const char *name, const char *type) { return {name, type}; }
Operator OperatorFactory::CreateOperator(const std::string &name, const std::string &type) { return {name, type}; }
bool OperatorFactory::IsExistOp(const char *) { return true; }
bool OperatorFactory::IsExistOp(const std::string &) { return true; }
}  // namespace ge
